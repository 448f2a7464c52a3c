"""Locks that end with their process, and folders that count only once they are whole."""

from __future__ import annotations

import fcntl
import shutil
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator

from accel_actions.errors import Failure

_held = ExitStack()


@contextmanager
def locked(file: Path, seconds: float = 1800, *, shared: bool = False) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    end = time.monotonic() + seconds
    with file.open("a+b") as stream:
        while True:
            try:
                fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= end:
                    raise Failure(
                        "cache-locked",
                        f"Another job has held {file} for over {seconds:g} s",
                        fix_in="runner",
                        remedy="stop that job if it is stuck; the lock ends with its process.",
                    ) from None
                time.sleep(0.02)
        yield


def hold_until_exit(file: Path, *, shared: bool = False) -> bool:
    """False if someone else holds it."""
    try:
        _held.enter_context(locked(file, 0, shared=shared))
    except Failure:
        return False
    return True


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
