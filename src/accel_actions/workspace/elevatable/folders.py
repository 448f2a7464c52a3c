"""A directory that a walk is in. It is reached by descriptor, never by a path that a link could divert."""

from __future__ import annotations

import errno
import os
import stat
from concurrent.futures import Future
from contextlib import suppress
from typing import Generator

from accel_actions.workspace.elevatable.globs import WHOLE, Glob

_READ = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Opens a directory whatever its mode, and wakes no automounter.
_PIN = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW
_DEEP = 32  # below this depth a folder gives up its descriptors while the walk is inside its children


def pin(name: str, parent_fd: int | None = None) -> int:
    fd = os.open(name, _PIN, dir_fd=parent_fd)
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        os.close(fd)
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), name)
    return fd


def identity_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class Folder:
    def __init__(
        self, name: str, parent: Folder | None, keep: set[Glob], drop: set[Glob], pinned: int, *, unlock: bool
    ) -> None:
        self.name = name
        self.parent = parent
        self.keep = keep
        self.drop = drop
        self.depth: int = parent.depth + 1 if parent else 0
        self.stays = WHOLE in keep  # or something in it is kept, or could not be removed
        self.files: list[str] = []
        self.tasks: list[Future[None]] = []
        status = os.fstat(pinned)
        self._identity = identity_of(status)
        self.locked_mode = None
        if unlock and ~status.st_mode & stat.S_IRWXU and status.st_uid == os.geteuid():
            with suppress(OSError):  # fchmod does not take a pinned descriptor
                os.chmod(f"/proc/self/fd/{pinned}", stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                self.locked_mode = stat.S_IMODE(status.st_mode)
        self.fd = os.open(".", _READ, dir_fd=pinned)
        self.entries = self._list()

    def path_of(self, name: str) -> str:
        names = [name]
        folder: Folder | None = self
        while folder:
            names.append(folder.name)
            folder = folder.parent
        return "/".join(reversed(names))

    def suspend(self) -> None:
        if self.depth >= _DEEP:
            os.close(self.fd)
            self.fd = -1

    def resume(self, child: Folder) -> None:
        if self.fd < 0:
            self.fd = os.open("..", _READ, dir_fd=child.fd)
            if identity_of(os.fstat(self.fd)) != self._identity:
                raise OSError(errno.ESTALE, "A folder in it was moved during the cleanup")

    def close(self) -> None:
        self.entries.close()
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    def _list(self) -> Generator[tuple[str, bool], None, None]:
        """Names, and whether each is a directory. They are streamed, since there may be millions."""
        later = []
        with os.scandir(self.fd) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder and self.depth >= _DEEP:
                    later.append(entry.name)
                else:
                    yield entry.name, is_folder
        for name in later:
            yield name, True
