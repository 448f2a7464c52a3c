"""Finds and stops the processes that jobs in this workspace left behind."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from typing import Callable, NamedTuple

TRACKING_ID = "RUNNER_TRACKING_ID"
GRACE_SECONDS = 3
_KILL_SECONDS = 10  # a process gives back its device memory as it dies, which can be slow


class Ownership(NamedTuple):
    """What a process must match to be ours."""

    workspace: str
    tracking_id: str | None  # this job's
    in_container: bool
    job_is_over: bool

    def covers(self, variables: dict[str, str]) -> bool:
        if variables.get("GITHUB_WORKSPACE") != self.workspace:
            return False
        theirs = variables.get(TRACKING_ID)
        if theirs is None:  # the runner gives no id to a job container, where every process is this job's
            return self.job_is_over and self.in_container and self.tracking_id is None
        can_tell_jobs_apart = (self.tracking_id or "").startswith("github_")
        is_earlier = can_tell_jobs_apart and theirs != self.tracking_id
        return theirs.startswith("github_") and (self.job_is_over or is_earlier)


class Process(NamedTuple):
    pid: int
    started: str  # pids are reused
    parent: int
    name: str


def read(pid: int, file: str) -> str:
    with suppress(OSError), open(f"/proc/{pid}/{file}", "rb") as stream:
        return os.fsdecode(stream.read())
    return ""


def link(pid: int | str, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""


def living(pid: int) -> Process | None:
    name, _, rest = read(pid, "stat").partition("(")[2].rpartition(")")
    fields = rest.split()
    if not fields or (fields[0] in "ZX" and fields[17] == "1"):  # a zombie's other threads may still be exiting
        return None
    return Process(pid, fields[19], int(fields[1]), name)


def others() -> list[Process]:
    """Every process but us and our ancestors."""
    if not link("self", "ns/pid") or link("self", "ns/pid") != link(os.getpid(), "ns/pid"):
        return []  # there is no /proc, or its pids are not the ones that we would signal
    found = {int(name): living(int(name)) for name in os.listdir("/proc") if name.isdigit()}
    process = found.pop(os.getpid(), None)
    while process:
        process = found.pop(process.parent, None)
    return [process for process in found.values() if process and process.pid != 1]


def neighbours() -> list[Process]:
    """The others in our mount namespace: only there does a path mean what it means to us."""
    namespace = link("self", "ns/mnt")
    return [process for process in others() if link(process.pid, "ns/mnt") == namespace]


def leftovers(ownership: Ownership) -> list[Process]:
    first = read(1, "environ")  # under `docker run --init`, a container's main process has a copy
    found = []
    for process in neighbours():
        if not process.name.startswith("Runner."):
            text = read(process.pid, "environ")
            if text != first and ownership.covers(dict(entry.partition("=")[::2] for entry in text.split("\0"))):
                found.append(process)
    return found


def stop_leftovers(ownership: Ownership, announce: Callable[[int], None]) -> list[int]:
    """TERM, then KILL, looking again for what they start meanwhile. Returns the pids that outlived both."""
    known: dict[int, Process] = {}
    started = time.monotonic()
    while True:
        # A dying process loses its environment before it closes its devices, so the known ones are watched by pid.
        known = {pid: process for pid, process in known.items() if _still_lives(process)}
        new = [process for process in leftovers(ownership) if process.pid not in known]
        known.update((process.pid, process) for process in new)
        waited = time.monotonic() - started
        if not known or waited > GRACE_SECONDS + _KILL_SECONDS:
            return sorted(known)
        for process in new:
            announce(process.pid)
            _send(process, signal.SIGTERM)
            _send(process, signal.SIGCONT)
        if waited > GRACE_SECONDS:
            for process in known.values():
                _send(process, signal.SIGKILL)
        time.sleep(0.02)


def _still_lives(process: Process) -> bool:
    now = living(process.pid)
    return now is not None and now.started == process.started


def _send(process: Process, number: int) -> None:
    with suppress(OSError):
        if _still_lives(process):
            os.kill(process.pid, number)
