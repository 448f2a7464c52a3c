"""Local git mirrors that a checkout can safely borrow objects from. They are only ever read."""

from __future__ import annotations

import glob
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from accel_actions.errors import Failure
from accel_actions.system import host, process
from accel_actions.system.cache import Cache, digest

_FOLDER_DEPTH = 3  # host/owner/name.git
_COMMITS_READ = 200
_SECONDS_TO_CHECK = 300


def named_by(line: str) -> list[Path]:
    """The line is a path as a shell or git would take it."""
    text = os.path.expanduser(os.path.expandvars(re.sub("^file://", "", line)))
    folders = [text] if os.path.exists(text) else sorted(glob.glob(text))
    return [mirror.resolve() for folder in folders for mirror in _find(Path(folder), _FOLDER_DEPTH)]


def _find(folder: Path, depth: int) -> Iterator[Path]:
    """The repository at `folder` and its submodules, or else those below it."""
    for repository in (_git_folder(folder), folder):
        if os.path.isdir(repository / "objects") or os.path.isfile(repository / "HEAD"):
            yield repository
            yield from _find(repository / "modules", 2 * _FOLDER_DEPTH)
            return
    with suppress(OSError):
        for inner in sorted(folder.iterdir()) if depth else ():
            yield from _find(inner, depth - 1)


def _git_folder(tree: Path) -> Path:
    """`.git` may be a file that names it, and that of a linked worktree names the main one."""
    folder = tree / (host.read(tree / ".git").partition("gitdir: ")[2] or ".git")
    return folder / host.read(folder / "commondir")


def fault_of(mirror: Path, workspace: Path) -> str:
    """Why it cannot be used, or nothing. git takes a mirror's word for all the history of its references."""
    if "\n" in str(mirror):
        return "its name has a line break"
    if workspace in mirror.parents:
        return "it is in the workspace, which the checkout empties"
    if os.path.exists(mirror / "shallow"):
        return "it is a shallow clone"
    with suppress(OSError):
        if any(name.endswith(".promisor") for name in os.listdir(mirror / "objects/pack")):
            return "it is a partial clone"
    recent = _complaint(mirror, f"-{_COMMITS_READ}", "--verify-objects")
    return recent or _missing_object(mirror)


def _missing_object(mirror: Path) -> str:
    """Walking all of history is slow, so it is not repeated while the mirror has the same files."""
    state, record = _state_of(mirror), None
    with suppress(Failure, OSError):
        record = Cache("").shared_partition("mirrors", str(mirror)) / "whole"
    if record and host.read(record) == state:
        return ""
    complaint = _complaint(mirror, "--objects")
    if record and not complaint:
        with suppress(OSError):
            record.write_text(state)
    return complaint


def _state_of(mirror: Path) -> str:
    """Times do not count, since a borrower renews them."""
    files = []
    for folder, _, names in os.walk(mirror):
        for name in names:
            with suppress(OSError):
                found = os.stat(f"{folder}/{name}")
                files.append(ascii([folder, name, found.st_size, found.st_ino]))
    return digest(*sorted(files))


def _complaint(mirror: Path, *walk: str) -> str:
    git = shutil.which("git")
    if not git:
        return "git is not installed"
    command = [git, f"--git-dir={mirror}", "rev-list", "--all", "--quiet", *walk]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        checked = process.run(command, process.Deadline(_SECONDS_TO_CHECK), {**variables, "LC_ALL": "C"}, cwd="/")
    except process.TimedOut:
        return f"git could not read it in {_SECONDS_TO_CHECK} s"
    complaints = [line for line in checked.stderr.splitlines() if line.startswith(("error", "fatal", "warning: ignor"))]
    return next(iter(complaints), f"git {checked.ending}" if checked.returncode else "")
