"""Reduces a kept `.git` to its objects, references and remote, so that no job can steer the next one's checkout."""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack, suppress
from functools import partial
from typing import Iterable, Iterator, Tuple

from accel_actions.workspace.elevatable.folders import identity_of, pin
from accel_actions.workspace.elevatable.git_files import plain_config, submodule_urls, without_replacements
from accel_actions.workspace.elevatable.globs import WHOLE, Glob, below, exactly
from accel_actions.workspace.elevatable.mounts import mount_id
from accel_actions.workspace.elevatable.tally import FolderToEmpty, Remnant, Tally

Place = Tuple[str, ...]  # below a `.git`

_FILES = ("HEAD", "config", "packed-refs", "shallow")
_FOLDERS = ("objects", "refs", "reftable", "lfs", "hooks", "info")
# Scripts expect hooks and info to exist. A replacement reference changes the files that a commit checks out.
_DROPPED = "hooks/* info/* lfs/tmp objects/**/*.lock objects/**/tmp_* refs/**/*.lock refs/replace reftable/*.lock"
_DEEPEST = 32


class Repository:
    """What to remove from a `.git`, and what to rewrite. `has_files` says that its working tree is kept too."""

    def __init__(self, path: str, fd: int, *, has_files: bool) -> None:
        self._fd = fd
        self._has_files = has_files
        self._keep: list[Glob] = []
        self._drop: list[Glob] = []
        self.rewrites: dict[Place, str] = {}
        self._plan(fd, (), url="")
        self.folder = FolderToEmpty(path, *identity_of(os.fstat(fd)), self._keep, self._drop)

    def rewrite(self) -> Tally:
        tally = Tally()
        for place, text in self.rewrites.items():
            try:
                _replace(self._fd, place, text)
            except OSError as error:
                remnant = Remnant("/".join((self.folder.path, *place)), None, f"Cannot be reset: {error.strerror}")
                tally.add(Tally(0, 1, int(isinstance(error, PermissionError)), [remnant]))
        return tally

    def _plan(self, fd: int, place: Place, url: str) -> None:
        """Adds the repository at `place`, and its submodules. One that is not whole is left out, and so goes."""
        if not _is_whole(fd):
            return
        files, folders = _listing(fd)
        # Without its files an index is of no use, and its marks could hide some of them from the next checkout.
        indexes = [name for name in files if self._has_files and (name == "index" or name.startswith("sharedindex."))]
        kept = [*indexes, *files.intersection(_FILES), *folders.intersection(_FOLDERS)]
        self._keep += [exactly((*place, name)) for name in kept]
        self._drop += [(*exactly(place), *glob.split("/")) for glob in _DROPPED.split()]
        config, references = _read("config", fd), _read("packed-refs", fd)
        if (plain := plain_config(config, url, is_submodule=bool(place))) != config:
            self.rewrites[(*place, "config")] = plain
        if (plain := without_replacements(references)) != references:
            self.rewrites[(*place, "packed-refs")] = plain
        # git gives a kept submodule no new URL when .gitmodules changes, so it would fail in every later job.
        urls = submodule_urls(config)
        for modules in _opened("modules", fd):
            for name, inner in _submodules(modules, ()):
                self._plan(inner, (*place, "modules", *name), urls.get("/".join(name), ""))


def kept_repositories(target: FolderToEmpty) -> Iterator[Repository]:
    """Each can be used until the next is asked for."""
    for fd in _opened(target.path, None) if target.resets_repositories else ():
        if identity_of(os.fstat(fd)) == (target.device, target.inode):
            yield from _search(target.path, fd, set(map(tuple, target.keep)), _DEEPEST)


def _search(path: str, fd: int, keep: set[Glob], depth: int) -> Iterator[Repository]:
    for name in sorted(_listing(fd)[1]) if depth else ():
        inner_keep = below(keep, name)
        for inner in _opened(name, fd) if inner_keep else ():
            if name != ".git":
                yield from _search(f"{path}/{name}", inner, inner_keep, depth - 1)
            elif _keeps_all(inner_keep) and _mode("HEAD", inner):
                yield Repository(f"{path}/{name}", inner, has_files=_keeps_all(keep))


def _submodules(fd: int, name: Place) -> Iterator[tuple[Place, int]]:
    """A submodule's name may have slashes."""
    files, folders = _listing(fd)
    if name and "HEAD" in files:
        yield name, fd
    elif len(name) < _DEEPEST:
        for part in folders:
            for inner in _opened(part, fd):
                yield from _submodules(inner, (*name, part))


def _keeps_all(globs: Iterable[Glob]) -> bool:
    return WHOLE in below(globs, "\0")  # only a wildcard matches this name


def _is_whole(fd: int) -> bool:
    """It has its parts, and the mirrors that it borrows objects from are still there."""
    borrowed = [line for line in _read("objects/info/alternates", fd).splitlines() if line and line[0] not in '#"']
    folders = ["objects", "refs", *(os.path.join("objects", line, ".") for line in borrowed)]
    has_files = all(stat.S_ISREG(_mode(name, fd)) for name in ("HEAD", "config"))
    return has_files and all(stat.S_ISDIR(_mode(name, fd)) for name in folders)


def _opened(name: str, parent: int | None) -> Iterator[int]:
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


def _listing(fd: int) -> tuple[set[str], set[str]]:
    """The plain files and the folders."""
    files, folders = set(), set()
    with suppress(OSError), ExitStack() as stack:
        readable = os.open(".", os.O_RDONLY, dir_fd=fd)
        stack.callback(os.close, readable)
        for entry in stack.enter_context(os.scandir(readable)):
            if entry.is_dir(follow_symlinks=False):
                folders.add(entry.name)
            elif entry.is_file(follow_symlinks=False):
                files.add(entry.name)
    return files, folders


def _mode(name: str, fd: int) -> int:
    with suppress(OSError):
        return os.lstat(name, dir_fd=fd).st_mode
    return 0


def _read(name: str, fd: int) -> str:
    if stat.S_ISREG(_mode(name, fd)):
        with suppress(OSError), open(name, "rb", opener=partial(os.open, dir_fd=fd)) as stream:
            return os.fsdecode(stream.read())
    return ""


def _replace(fd: int, place: Place, text: str) -> None:
    """As git does it, through a lock file, so that a kill leaves the old text or the new."""
    *folders, name = place
    with ExitStack() as stack:
        for folder in folders:
            fd = pin(folder, fd)
            stack.callback(os.close, fd)
        old = os.lstat(name, dir_fd=fd)
        with open(f"{name}.lock", "xb", opener=partial(os.open, mode=0o666, dir_fd=fd)) as stream:
            with suppress(PermissionError):
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
                os.fchown(stream.fileno(), old.st_uid, old.st_gid)
            stream.write(os.fsencode(text))
        os.rename(f"{name}.lock", name, src_dir_fd=fd, dst_dir_fd=fd)
