"""Reports a failure that came before our libraries could be loaded, with the standard library alone."""

from __future__ import annotations

import os
from contextlib import suppress

from accel_actions.errors import Failure
from accel_actions.reporting.stdout import print_json
from accel_actions.reporting.terminal import Reporter
from accel_actions.results import Result
from accel_actions.system import runner


def report_early_failure(failure: Failure, *, as_json: bool) -> None:
    reporter = Reporter()
    text = reporter.redact(str(failure))
    reporter.error(text.replace("::", ": :").replace("##[", "## ["))
    if runner.on_github():
        with suppress(KeyError, OSError), open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"cause={failure.cause}", file=outputs)
    if as_json:
        print_json(Result({"cause": failure.cause}), text)
