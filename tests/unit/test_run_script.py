"""The reusable workflow's `script-env` secret."""

import json
import random
import subprocess
import sys

import pytest

from tests.support.parts import ROOT
from tests.support.runner import workflow_commands

SHOW = f"exec {sys.executable} -Sc 'import json, os; print(json.dumps(dict(os.environ)))'"


def run(lines, shell="/bin/sh"):
    variables = {"PATH": "/usr/bin:/bin", "ACCEL_SCRIPT": SHOW, "ACCEL_SCRIPT_ENV": lines}
    done = subprocess.run([shell, ROOT / ".github/actions/run-script/run.sh"], env=variables, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def variables_and_masks(lines, shell="/bin/sh"):
    status, log = run(lines, shell)
    assert status == 0, log
    variables = json.loads(log.split("\n")[-2])
    assert not [name for name in variables if name.startswith("ACCEL_")]
    return variables, [data for _, data in workflow_commands(log)]


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
@pytest.mark.parametrize(
    "lines",
    [
        "A=a b\nB=x=\nC=",
        "\ufeffA=a b\r\nB=x=\r\nC=\r\n",
        "# tokens\n\n  export A = \"a b\"  \n\tB='x='\nC=''\n\n",
    ],
)
def test_lines_as_people_type_them(lines, shell):
    variables, masks = variables_and_masks(lines, shell)
    assert [variables[name] for name in "ABC"] == ["a b", "x=", ""]
    assert masks == ["a b", "x="]


def test_a_quoted_value_of_several_lines():
    variables, masks = variables_and_masks('KEY=\'{\n "key": "abc=="\n\n}\'\nNEXT=1')
    assert (variables["KEY"], variables["NEXT"]) == ('{\n "key": "abc=="\n\n}', "1")
    assert masks == ["{", ' "key": "abc=="', "}", "1"]


def test_any_value_stays_text_and_is_masked():
    chance = random.Random(0)
    pieces = ["$HOME", "$(id)", "`id`", "%25", "%0A", "%s", "\\n", "\\", "*", "[a]", "::x::", "'", '"', "#", "=", "é"]
    values = {f"V{n}": "x" + "".join(chance.choices(pieces, k=6)) for n in range(50)}
    variables, masks = variables_and_masks("\n".join(f"{name}={value}" for name, value in values.items()))
    assert {name: variables[name] for name in values} == values
    assert masks == list(values.values())


@pytest.mark.parametrize(
    "lines",
    [
        *("GOOD=\n" + line for line in ["s3cret", "A: s3cret=", "=s3cret", "A=s3cret # old", "A=s3cret B=2"]),
        "GOOD=\nA='s3cret",
        'GOOD=\nA="s3cret" # read only\nB="s3cret"',
        'GOOD=\nA="s3cret" B="s3cret"',
        'A="s3cret\nB="s3cret"',
        "GOOD=\nA=[default]\nkey=s3cret",
        f"A={'x' * 76}\ns3cretxyzw==",
        f"A={'x' * 76}\nQ0K=",
    ],
)
def test_an_ambiguous_line_is_named_but_not_shown(lines):
    status, log = run(lines)
    commands = workflow_commands(log)
    assert status == 1 and commands[-1][0] == "error" and commands[-1][1].startswith("script-env: line 2 ")
    assert "s3cret" not in commands[-1][1]
