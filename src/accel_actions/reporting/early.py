"""Reports a failure that came before our libraries could be loaded, with the standard library alone."""

from __future__ import annotations

import os
from contextlib import suppress

from accel_actions.errors import Failure
from accel_actions.reporting.stdout import print_for_eval, print_json
from accel_actions.reporting.terminal import Reporter
from accel_actions.results import Exports, Result
from accel_actions.system import runner


def report_early_failure(failure: Failure, arguments: list[str]) -> None:
    reporter = Reporter()
    text = reporter.redact(str(failure))
    reporter.error(text.replace("::", ": :").replace("##[", "## ["))
    if runner.on_github():
        with suppress(KeyError, OSError), open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"cause={failure.cause}", file=outputs)
    if "--json" in arguments:
        print_json(Result({"cause": failure.cause}), text)
    elif "--action" not in arguments:
        print_for_eval(Exports(), 1)
