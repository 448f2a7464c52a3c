"""File locks, and folders that count only once they are whole."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Callable, Iterator

from accel_actions.errors import Failure


def try_lock(file: Path, *, shared: bool = False) -> IO[bytes] | None:
    """The open file, which holds the lock until it is closed. None if it is locked, or has just been removed."""
    try:
        stream = file.open("a+b")
    except FileNotFoundError:
        return None
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(stream.fileno()), file.stat()):
            return stream
    stream.close()
    return None


def wait_for_lock(file: Path, seconds: float = 1800, *, shared: bool = False) -> IO[bytes]:
    end = time.monotonic() + seconds
    while True:
        file.parent.mkdir(parents=True, exist_ok=True)
        if stream := try_lock(file, shared=shared):
            return stream
        if time.monotonic() >= end:
            raise Failure(
                "cache-locked",
                f"Another job has held {file} for over {seconds:g} s",
                fix_in="runner",
                remedy="stop that job if it is stuck; the lock ends with its process.",
            )
        time.sleep(0.02)


@contextmanager
def locked(file: Path, seconds: float = 1800, *, shared: bool = False) -> Iterator[None]:
    with wait_for_lock(file, seconds, shared=shared):
        yield


def built_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Builds in place, since environments cannot be moved. What a killed run left is thrown away first."""
    marker = folder / ".complete"
    if not marker.exists():
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                marker.touch()
    return folder
