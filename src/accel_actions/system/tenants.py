"""Who may still be using a cached folder.

A job outlives our process, so a lock cannot tell. A tenant is a runner, which runs one job at a time, or outside
GitHub the process that called us and its session. It signs in by touching a file with its name.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from accel_actions.system import host, runner

LONGEST_JOB_SECONDS = 5 * 24 * 3600  # GitHub ends a self-hosted job after five days


def current() -> str:
    temporary = os.environ.get("RUNNER_TEMP", "")
    if not (runner.on_github() and temporary):
        return f"process-{_pid_space()}-{os.getppid()}-{os.getsid(0)}"
    # A runner is its work folder. Names can repeat, or change with every job, and in containers paths repeat too.
    identity: list[object] = [_boot() or os.environ.get("RUNNER_NAME"), temporary]
    with suppress(OSError):
        identity.append(os.stat(os.path.dirname(temporary))[1:3])
    return "runner-" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def _boot() -> str:
    """The same in every container of one machine."""
    return host.read(Path("/proc/sys/kernel/random/boot_id"))


def _pid_space() -> str:
    """Another container's or machine's pids mean nothing here."""
    return re.sub(r"\W", "", _boot() + os.path.basename(os.path.realpath("/proc/self/ns/pid")))


def sign_in(register: Path) -> None:
    register.mkdir(parents=True, exist_ok=True)
    for entry in register.iterdir():
        if not _may_be_running(entry):
            entry.unlink()
    (register / current()).touch()


def others_may_be_in(register: Path) -> bool:
    me = current()
    return any(entry.name != me and _may_be_running(entry) for entry in register.glob("*"))


def _may_be_running(entry: Path) -> bool:
    if found := re.fullmatch(rf"process-{_pid_space()}-(\d+)-(\d+)", entry.name):
        # The caller may be a wrapper, such as timeout, that ends while its terminal goes on using the environment.
        caller, session = map(int, found.groups())
        if not (_exists(caller) or (session != os.getsid(0) and _exists(session))):
            return False
    return time.time() - entry.stat().st_mtime < LONGEST_JOB_SECONDS


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
