"""Stops a family of leftovers. It is frozen first, so that nothing is orphaned or born while we look."""

from __future__ import annotations

import signal
import time
from typing import Callable, NamedTuple

from accel_actions.workspace.elevatable.family import Family, Ownership
from accel_actions.workspace.elevatable.processes import Process
from accel_actions.workspace.elevatable.shared_memory import Segments

GRACE_SECONDS = 3
_KILL_SECONDS = 10  # a process gives back its device memory as it dies, which can be slow


class Stopped(NamedTuple):
    survivors: list[int]
    segments: list[str]  # the shared memory that was removed


def stop_leftovers(ownership: Ownership, job_started: float | None, announce: Callable[[Process], None]) -> Stopped:
    """TERM, then KILL, looking again for what they start meanwhile."""
    family, segments = Family(ownership), Segments(job_started if ownership.job_is_over else None)
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        overdue = list(family.members.values()) if waited > GRACE_SECONDS else []
        for member in overdue:
            _freeze(member.process)
        new = family.gather(_freeze)
        for member in (*overdue, *new):
            segments.note(member.process)
        for member in new:
            announce(member.process)
        for member in (*overdue, *new):
            # What a process with no proof of its own started as it ended would be lost to us, so it never thaws.
            if member.by_descent or waited > GRACE_SECONDS:
                member.process.send(signal.SIGKILL)
            else:
                member.process.send(signal.SIGTERM)
                member.process.send(signal.SIGCONT)
        is_dying = waited <= GRACE_SECONDS or any(one.process.send(0) for one in family.members.values())
        if not family.members or waited > GRACE_SECONDS + (_KILL_SECONDS if is_dying or new else 1):
            return Stopped(sorted(family.members), segments.remove_unused())
        time.sleep(0.02)


def _freeze(process: Process) -> None:
    process.send(signal.SIGSTOP)
