"""One process owns a TPU. This finds out which, and never takes or deletes libtpu's lock."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from accel_actions.accelerators import evidence
from accel_actions.accelerators.tpu import chips
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host

_LOCK = "/tmp/libtpu_lockfile"
_REFUSED = r"resource busy|already in use by|libtpu multi-process lockfile"
_SHARING = (chips.MASK, "TPU_VISIBLE_DEVICES")
_WITHOUT_LOCK = ("ALLOW_MULTIPLE_LIBTPU_LOAD", "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_LOAD_LIBRARY")


def in_use(job: Job) -> Failure | None:
    """For a job that shares the host, only the framework can tell whose chips are whose."""
    if any(job.get(name) for name in _SHARING):
        return None
    holders = _chip_holders()
    if holders:
        return _busy(holders)
    locked, lockers = _lock_state()
    if locked and not any(job.get(name) for name in _WITHOUT_LOCK):
        return _busy(lockers, f"{_LOCK} is locked. Deleting it would not free the TPU.")
    return None


def explain(output: str) -> Failure | None:
    symptom = evidence.line_with(_REFUSED, output)
    if not symptom:
        return None
    locked, lockers = _lock_state()
    holders, lock = [*_chip_holders(), *lockers], host.path(_LOCK)
    owner = _owner(lock)
    if locked or holders or "resource busy" in symptom or owner in (None, os.getuid()):
        return _busy(holders, symptom)
    return Failure(
        "device-not-exposed",
        f"libtpu cannot open {_LOCK}, which {host.user_name(owner or 0)} left behind",
        [symptom, "No process that is visible from here holds it."],
        fix_in="runner",
        remedy=f"once `sudo fuser {_LOCK}` on the host shows no holder, remove the file.",
    )


def _busy(pids: list[int], *facts: str) -> Failure:
    return evidence.busy("The TPU is in use", [host.describe_process(pid) for pid in dict.fromkeys(pids)], *facts)


def _chip_holders() -> list[int]:
    return host.holders(node for chip in chips.on_the_bus() for node in chip.nodes)


def _owner(file: Path) -> int | None:
    with suppress(OSError):
        return file.lstat().st_uid
    return None


def _lock_state() -> tuple[bool, list[int]]:
    """Whether the lock is held, and by whom. /proc/locks shows other users' locks, but not other containers'."""
    lock, pids = host.path(_LOCK), []
    with suppress(OSError):
        status = lock.lstat()
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        pids = [int(pid) for pid in re.findall(rf"WRITE (\d+) {file} ", host.read(Path("/proc/locks")))]
        with open(os.open(lock, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            try:
                os.lockf(stream.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return True, pids or [pid for pid in host.holders([lock]) if pid != os.getpid()]
    return bool(pids), pids
