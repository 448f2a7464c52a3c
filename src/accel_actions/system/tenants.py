"""Who may still be using a cached folder.

A job outlives our process, so a lock cannot tell. A tenant is a runner, which runs one job at a time, or outside
GitHub the process that called us. It signs in by touching a file with its name.
"""

from __future__ import annotations

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from accel_actions.system import runner

LONGEST_JOB_SECONDS = 5 * 24 * 3600  # GitHub ends a self-hosted job after five days


def current() -> str:
    temporary = os.environ.get("RUNNER_TEMP", "")
    if not (runner.on_github() and temporary):
        return f"process-{os.getppid()}"
    # Names can repeat, and in containers paths do, but the work folder's inode tells two runners apart.
    identity: list[object] = [os.environ.get("RUNNER_NAME"), temporary]
    with suppress(OSError):
        identity.append(os.stat(os.path.dirname(temporary))[1:3])
    return "runner-" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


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
    kind, _, name = entry.name.partition("-")
    if kind == "process" and name.isdigit():
        try:
            os.kill(int(name), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return time.time() - entry.stat().st_mtime < LONGEST_JOB_SECONDS
