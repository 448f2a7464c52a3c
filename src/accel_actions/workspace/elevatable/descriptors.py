"""Looks into folders by descriptor, following no link and entering no mount. What cannot be read is empty."""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack, suppress
from functools import partial
from typing import Iterator, NamedTuple, Sequence

from accel_actions.workspace.elevatable.folders import pin
from accel_actions.workspace.elevatable.mounts import mount_id


class Listing(NamedTuple):
    names: set[str]
    files: set[str]  # the plain ones
    folders: set[str]


def opened(name: str, parent: int | None) -> Iterator[int]:
    """The folder, unless it is missing, a link or a mount."""
    try:
        fd = pin(name, parent)
    except OSError:
        return
    try:
        if parent is None or mount_id(fd) == mount_id(parent):
            yield fd
    finally:
        os.close(fd)


def listing(fd: int) -> Listing:
    found = Listing(set(), set(), set())
    with suppress(OSError), ExitStack() as stack:
        readable = os.open(".", os.O_RDONLY, dir_fd=fd)
        stack.callback(os.close, readable)
        for entry in stack.enter_context(os.scandir(readable)):
            found.names.add(entry.name)
            if entry.is_dir(follow_symlinks=False):
                found.folders.add(entry.name)
            elif entry.is_file(follow_symlinks=False):
                found.files.add(entry.name)
    return found


def mode_of(name: str, fd: int) -> int:
    with suppress(OSError):
        return os.lstat(name, dir_fd=fd).st_mode
    return 0


def read_text(name: str, fd: int) -> str:
    if stat.S_ISREG(mode_of(name, fd)):
        with suppress(OSError), open(name, "rb", opener=partial(os.open, dir_fd=fd)) as stream:
            return os.fsdecode(stream.read())
    return ""


def replace_text(fd: int, place: Sequence[str], text: str) -> None:
    """As git does it, through a lock file, so that a kill leaves the old text or the new."""
    *folders, name = place
    with ExitStack() as stack:
        for folder in folders:
            fd = pin(folder, fd)
            stack.callback(os.close, fd)
        owner = os.fstat(fd)
        with open(f"{name}.lock", "xb", opener=partial(os.open, mode=0o666, dir_fd=fd)) as stream:
            with suppress(PermissionError):
                os.fchmod(stream.fileno(), owner.st_mode & 0o666)
                os.fchown(stream.fileno(), owner.st_uid, owner.st_gid)
            stream.write(os.fsencode(text))
        os.rename(f"{name}.lock", name, src_dir_fd=fd, dst_dir_fd=fd)
