"""Hashes of what a build can read that has no version to go by."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Collection

from accel_actions.environments.installed import Distribution
from accel_actions.environments.package import local_path
from accel_actions.environments.workbench import sha256_of
from accel_actions.system.cache import digest

_BUILD_FILE = re.compile(r".*\.(h|hh|hpp|hxx|cuh|inc|inl|c|cc|cpp|cxx|cu|hip|pxd|o|a|bc|so(\.\d+)*|cmake|pc)")
_BUILD_FOLDER = re.compile(r"include|c?src|lib(32|64)?|bin|targets|share|cmake|pkgconfig|third_party|.*-linux.*")
_NEVER_READ = (".git", "__pycache__", "site-packages", "dist-packages")  # installed packages count by themselves


def files_for_builds(top: str, leave_out: Collection[str], *, with_modules: bool = False) -> list[Path]:
    """A file, or the sources, libraries and programs in a folder.

    The folder may be a data set, so the walk goes on only where names or files show that it is not.
    """
    found = [Path(top)] if os.path.isfile(top) else []
    for folder, inner, names in os.walk(top):
        here = os.path.basename(folder)
        files = [one for one in names if here == "bin" or _BUILD_FILE.fullmatch(one) or (with_modules and ".py" in one)]
        found += [Path(folder, name) for name in files]
        goes_on = files or folder == top or _BUILD_FOLDER.fullmatch(here) or "include" in folder.split("/")
        inner[:] = [name for name in inner if name not in _NEVER_READ and f"{folder}/{name}" not in leave_out]
        inner[:] = [name for name in inner if goes_on or _BUILD_FOLDER.fullmatch(name)]
    return sorted(file for file in found if os.path.isfile(file) and os.access(file, os.R_OK))


def tree_digest(top: Path) -> str:
    """Of a file, or of a folder without its history, bytecode and environments."""
    files = [top]
    for folder, inner, names in os.walk(top):
        inner[:] = [one for one in inner if one not in (".git", "__pycache__") and not _is_venv(f"{folder}/{one}")]
        files += [Path(folder, name) for name in names if name != ".git"]
    found = []
    for file in sorted(files):
        with suppress(OSError):
            found += [(str(file.relative_to(top)), sha256_of(file))] if file.is_file() else []
    return digest(found)


def installed_digest(distribution: Distribution) -> str:
    """The same wherever the same package is installed."""
    if "source" in distribution.label:
        return distribution.label["source"]
    origin = distribution.direct_url
    if origin and origin.get("dir_info", {}).get("editable"):
        return tree_digest(local_path(origin["url"]))
    site, files = distribution.info.parent, distribution.files()
    own = [path for path in sorted(files) if not (path.startswith("../") or path.endswith(".pyc") or "-info/" in path)]
    return digest(distribution.version, [files[path] or (origin and tree_digest(site / path)) for path in own])


def _is_venv(folder: str) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg")
