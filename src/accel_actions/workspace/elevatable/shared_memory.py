"""Removes the shared memory that only stopped processes used. A killed process leaves it filling the machine's RAM."""

from __future__ import annotations

import fcntl
import os
import re
import signal
import time
from contextlib import suppress
from typing import Iterator

from accel_actions.workspace.elevatable.processes import Process, names_in, read

_FOLDER = "/dev/shm"
_SHARED_AND_WRITABLE = re.compile(r"^\S+ rw.s \S+ (\w+):(\w+) (\d+)", re.MULTILINE)
_CLOCK_SLACK = 0.02  # files and processes are both stamped by the clock's last tick


class Segments:
    def __init__(self, job_started: float | None) -> None:
        self._since = job_started or time.time()  # what is older, such as a staged data set, is someone else's
        self._mapped: set[tuple[int, int, int]] = set()  # device, inode and user
        self._pids: set[int] = set()

    def note(self, process: Process) -> None:
        """Call it while the process is frozen."""
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        self._since = min(self._since, booted + process.started / os.sysconf("SC_CLK_TCK") - _CLOCK_SLACK)
        self._pids.add(process.pid)
        with suppress(OSError):
            user = os.stat(process.folder).st_uid
            for major, minor, inode in _SHARED_AND_WRITABLE.findall(process.read("maps")):
                self._mapped.add((os.makedev(int(major, 16), int(minor, 16)), int(inode), user))

    def remove_unused(self) -> list[str]:
        return [*self._remove_files(), *self._remove_system_v()] if self._pids else []

    def _remove_files(self) -> Iterator[str]:
        for path in sorted(f"{_FOLDER}/{name}" for name in names_in(_FOLDER)):
            with suppress(OSError):
                found = os.lstat(path)
                if (found.st_dev, found.st_ino, found.st_uid) in self._mapped and found.st_mtime >= self._since:
                    _unlink_unless_in_use(path)
                    yield path

    def _remove_system_v(self) -> Iterator[str]:
        header, *rows = map(str.split, read("/proc/sysvipc/shm").splitlines() or [""])
        for row in rows:
            segment = dict(zip(header, map(int, row)))
            if segment["cpid"] in self._pids and not segment["nattch"] and segment["ctime"] >= int(self._since):
                import ctypes

                if ctypes.CDLL(None).shmctl(segment["shmid"], 0, None) == 0:  # IPC_RMID
                    yield f"System V segment {segment['shmid']}"


def _unlink_unless_in_use(path: str) -> None:
    """The kernel grants a write lease only if nobody has the file open or mapped, in any container or as any user."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # by default, whoever opens it next would kill us
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        os.unlink(path)
    finally:
        os.close(fd)
