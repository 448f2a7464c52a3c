import json

from accel_actions import cli
from accel_actions.commands import verify_device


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
