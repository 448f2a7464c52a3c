"""The two things that go to stdout. Logs never do, so both are safe to parse or to eval."""

from __future__ import annotations

import json
import os
import shlex

from accel_actions.job import Job
from accel_actions.results import Exports, Result


def print_json(result: Result, failure_message: str | None) -> None:
    message = {"message": failure_message} if failure_message else {}
    print(json.dumps({**result.outputs, **message}))


def print_exports(exports: Exports) -> None:
    variables = dict(exports.variables)
    if exports.path:
        shell = Job(os.environ)
        shell.prepend("PATH", *exports.path)
        variables["PATH"] = shell.get("PATH")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
