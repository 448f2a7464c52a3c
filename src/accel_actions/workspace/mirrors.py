"""Local git mirrors that a checkout can safely borrow objects from. They are only ever read."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from accel_actions.system import process

_FOLDER_DEPTH = 3  # host/owner/name.git
_COMMITS_CHECKED = 200
_SECONDS_TO_CHECK = 120


def find(folder: Path, depth: int = _FOLDER_DEPTH) -> Iterator[Path]:
    """The repository at `folder` and its submodules, or else those below it."""
    for repository in (folder / ".git", folder):
        if os.path.isdir(repository / "objects") or os.path.isfile(repository / "HEAD"):
            yield repository
            yield from find(repository / "modules", 2 * _FOLDER_DEPTH)
            return
    with suppress(OSError):
        for inner in sorted(folder.iterdir()) if depth else ():
            yield from find(inner, depth - 1)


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
    git = shutil.which("git")
    if not git:
        return "git is not installed"
    command = [git, f"--git-dir={mirror}", "rev-list", "--all", f"-{_COMMITS_CHECKED}", "--verify-objects", "--quiet"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        checked = process.run(command, process.Deadline(_SECONDS_TO_CHECK), {**variables, "LC_ALL": "C"}, cwd="/")
    except process.TimedOut:
        return f"git could not read it in {_SECONDS_TO_CHECK} s"
    complaints = [line for line in checked.stderr.splitlines() if line.startswith(("error", "fatal", "warning: ignor"))]
    return next(iter(complaints), f"git {checked.ending}" if checked.returncode else "")
