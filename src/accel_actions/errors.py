"""Failures that say what is wrong, the evidence, and who must mend it how."""

from __future__ import annotations

import errno
import signal
from contextlib import contextmanager
from typing import Iterator, Literal, Sequence

from accel_actions.causes import Cause
from accel_actions.results import Result


class Failure(Exception):
    """The check or the work failed."""

    exit_status = 1

    def __init__(
        self,
        cause: Cause,
        problem: str,
        evidence: Sequence[str] = (),
        *,
        fix_in: Literal["runner", "workflow"] = "workflow",
        remedy: str = "",
    ) -> None:
        super().__init__(problem)
        self.cause = cause
        self.problem = problem
        self.evidence = [line for line in evidence if line]
        self.fix_in = fix_in
        self.remedy = remedy
        # What was learnt before the failure. Its outputs and tables are reported; its exports never are.
        self.result = Result()

    def __str__(self) -> str:
        details = [line for item in self.evidence for line in item.splitlines()]
        if self.remedy:
            place = "on the runner" if self.fix_in == "runner" else "in the workflow"
            details.append(f"Fix {place}: {self.remedy}")
        return "\n  ".join([f"{self.problem} ({self.cause})", *details])


class BadInput(Failure):
    exit_status = 2

    def __init__(self, name: str, problem: str, accepts: str = "", evidence: Sequence[str] = ()) -> None:
        remedy = f"set {name} to {accepts}." if accepts else ""
        super().__init__("bad-input", f"Input {name}: {problem}", evidence, remedy=remedy)


class Cancelled(BaseException):
    """A signal asked us to stop. Not an Exception, so that no retry loop swallows it."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def shown_on_failure(result: Result) -> Iterator[Result]:
    """What the block adds to the result is reported even if it then fails."""
    try:
        yield result
    except Failure as failure:
        result.add(failure.result)
        failure.result = result
        raise


def as_failure(error: Exception | Cancelled) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, Cancelled):
        failure = Failure("cancelled", f"Stopped by {signal.Signals(error.signal_number).name}")
        failure.exit_status = 128 + error.signal_number
        return failure
    if not isinstance(error, OSError):
        import traceback

        place = "".join(traceback.format_tb(error.__traceback__)[-4:])
        evidence = [f"{type(error).__name__}: {error}", place]
        return Failure("internal-error", "accel-actions met a fault of its own; please report it", evidence)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure("disk-full", "The disk is full", [str(error)], fix_in="runner", remedy="free some space.")
    return Failure("system-error", "The operating system refused a request", [str(error)])
