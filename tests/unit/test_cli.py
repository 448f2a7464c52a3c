import json
import shlex

import pytest

from accel_actions import cli, commands
from accel_actions.commands import verify_device
from accel_actions.flags import parse_flags
from accel_actions.options import inputs_of


def test_an_unexpected_exception_ends_as_a_failure_with_a_cause(monkeypatch, capsys):
    def run(options, reporter):
        raise KeyError("https://me:hunter2@example.com")

    monkeypatch.setattr(verify_device, "run", run)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    assert cli.main(["verify-device", "--json"]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["cause"] == "internal-error"
    assert "KeyError" in printed.err and "in run" in printed.err
    assert "hunter2" not in printed.out + printed.err


@pytest.mark.parametrize("name", commands.SUMMARIES)
def test_help_shows_an_example_that_parses(name, capsys):
    inputs, example = inputs_of(commands.load(name).Options), commands.EXAMPLES[name]
    assert parse_flags(name, inputs, shlex.split(example.replace(" -- ", " --command ")))
    with pytest.raises(SystemExit):
        parse_flags(name, inputs, ["--help"])
    assert f"accel-actions {name} {example}" in capsys.readouterr().out
