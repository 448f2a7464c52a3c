import random
import subprocess

import pytest

from accel_actions.job import Job
from accel_actions.reporting import print_for_eval
from accel_actions.reporting.github import GitHubReporter
from accel_actions.reporting.text import markdown_table
from accel_actions.results import Exports, Result, Table
from accel_actions.system.activation import source
from tests.support.machine import write
from tests.support.parts import program
from tests.support.processes import wait_until
from tests.support.runner import parse_records, workflow_commands

PIECES = [
    "::",
    "error",
    "##[",
    "]",
    "\n",
    "\r",
    " ",
    "%0A",
    "<<",
    "=",
    "EOF",
    "'",
    '"',
    "$(x)",
    "`",
    "|",
    "\\",
    "é",
    "\x1b",
]


def awkward_texts(count):
    generator = random.Random(7)
    return ["".join(generator.choices(PIECES, k=generator.randint(1, 12))) for _ in range(count)]


def test_any_text_stays_text_in_the_log(capsys):
    reporter = GitHubReporter()
    for text in awkward_texts(500):
        reporter.info(text)
        reporter.warning(text)
        assert [name for name, _ in workflow_commands(capsys.readouterr().err)] == ["warning"]


def test_any_text_reaches_later_steps_unchanged(tmp_path, monkeypatch, capsys):
    variables = {f"V{index}": text for index, text in enumerate(awkward_texts(200))}
    monkeypatch.setenv("GITHUB_ENV", str(write(tmp_path / "env")))
    GitHubReporter().publish(Result(exports=Exports(variables)))
    assert parse_records((tmp_path / "env").read_bytes().decode()) == variables
    print_for_eval(Exports(variables), 0)
    shown = "printf '%s\\0' " + " ".join(f'"${name}"' for name in variables)
    printed = subprocess.run(["sh", "-c", capsys.readouterr().out + shown], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == list(variables.values())


def test_any_text_stays_in_its_table_cell():
    for text in awkward_texts(300):
        lines = markdown_table(Table("title", ["a", "b"], [[text, text]])).splitlines()
        assert [line.count("|") for line in lines] == [0, 0, 3, 3, 3]
        assert not set(lines[-1]) & set("<`[\\")


def test_the_exported_path_gives_the_same_order_on_a_runner():
    generator, folders = random.Random(3), list("abcdefgh")
    for _ in range(500):
        before = generator.choices(folders, k=generator.randint(0, 6))
        job = Job({"PATH": ":".join(before)})
        added = generator.choices(folders, k=generator.randint(0, 3))
        job.prepend("PATH", *added)
        exported = job.exports().path
        assert list(dict.fromkeys([*exported, *before])) == job.entries("PATH")
        assert set(exported) <= set(added)


@pytest.mark.parametrize(
    "url", ["https://me:p%40ssword@host/x", "https://0123456789abcdef0123@host/x", "http://a:b@c@host"]
)
def test_credentials_in_a_url_are_never_shown(capsys, url):
    GitHubReporter().info(f"Looking in {url} and ssh://git@host")
    assert capsys.readouterr().err.split("://", 1)[1].startswith("***@host")


def test_only_what_a_script_changed_is_taken_over(tmp_path):
    program("bash")
    lines = (
        'echo "args: $#"; false; echo $UNSET; cd /; export A="x\ny" KEPT=1 CPATH=/new:$CPATH:/new; hidden=1; return 3'
    )
    job = Job({"PATH": "/usr/bin:/bin", "KEPT": "1", "SHELLOPTS": "errexit:nounset"})
    sourced = source([write(tmp_path / "enable", lines)], job)
    sourced.apply(job)
    assert (sourced.finished.returncode, sourced.finished.tail(), sourced.completed) == (3, "args: 0", True)
    assert job.exports() == Exports({"A": "x\ny", "CPATH": "/new"}, [], [], [])
    assert not source([write(tmp_path / "leaves", "exit 0")], job).completed


def test_silent_work_shows_progress(capsys):
    with GitHubReporter().working("Building", seconds_between_lines=0.01):
        wait_until(lambda: "s so far" in capsys.readouterr().err)
