"""The cache: one a uid, in partitions that are dropped whole."""

from __future__ import annotations

import hashlib
import itertools
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from accel_actions.errors import Failure
from accel_actions.system import runner, tenants
from accel_actions.system.locking import hold_until_exit, locked

UNUSED_SECONDS = 14 * 24 * 3600
_entered: set[Path] = set()  # by this process, through any Cache: the launcher has its own


def digest(*keys: object) -> str:
    return hashlib.sha256(repr(keys).encode(errors="backslashreplace")).hexdigest()[:12]


class Cache:
    def __init__(self, cache_dir: str = "") -> None:
        self.root = _first_usable(_candidates(cache_dir))

    def partition(self, kind: str, *keys: object) -> Path:
        """A folder for this repository and kind of event. `keys` are whatever else changes what is stored in it."""
        return self.shared_partition(kind, *runner.trust_scope(), *keys)

    def private_partition(self, kind: str, *keys: object) -> Path:
        """Like `partition`, but no other running job has it. A runner gets the same one job after job."""
        with locked(self.root / "lock", 60):
            for slot in itertools.count():
                folder = self._folder(kind, *runner.trust_scope(), *keys, slot)
                if not tenants.others_may_be_in(folder / "tenants") and hold_until_exit(folder / "lock"):
                    break
            return self._enter(folder)

    def download_partition(self, kind: str, *keys: object) -> Path:
        """Like `partition`, for what no job needs once we have exited. A full disk can reclaim it between steps."""
        with locked(self.root / "lock", 60):
            folder = self._enter(self._folder(kind, *runner.trust_scope(), *keys))
            hold_until_exit(folder / "readers", shared=True)
            return folder

    def shared_partition(self, kind: str, *keys: object) -> Path:
        """A folder for all jobs: only for our own hash-locked tools and bytecode."""
        with locked(self.root / "lock", 60):
            return self._enter(self._folder(kind, *keys))

    def _folder(self, kind: str, *keys: object) -> Path:
        return self.root / "partitions" / f"{kind}-{digest(*keys)}"

    def _enter(self, folder: Path) -> Path:
        tenants.sign_in(folder / "tenants")
        _entered.add(folder)
        return folder

    def prune(self) -> None:
        """Drops what has long been unused, then the oldest while the disk is nearly full."""
        trash = self.root / "trash"
        with suppress(OSError, Failure):  # tidying up is no reason to fail a job
            trash.mkdir(exist_ok=True)
            for folder in sorted((self.root / "partitions").glob("*"), key=_last_used):
                with locked(self.root / "lock", 5):
                    if not self._may_drop(folder):
                        continue
                    folder.rename(trash / os.urandom(8).hex())
                _empty(trash)
            _empty(trash)

    def _may_drop(self, folder: Path) -> bool:
        used_by_this_job = folder in _entered or any(str(folder) in value for value in os.environ.values())
        if used_by_this_job:
            return False
        if time.time() - _last_used(folder) > UNUSED_SECONDS:
            return True
        if not _nearly_full(self.root):
            return False
        if (folder / "readers").exists():
            return hold_until_exit(folder / "readers")
        return not tenants.others_may_be_in(folder / "tenants")


def _candidates(cache_dir: str) -> list[Path]:
    name = f"accel-actions-{os.getuid()}"
    if cache_dir:
        return [Path(os.path.abspath(os.path.expanduser(cache_dir)), name)]
    parents = [
        os.environ.get("RUNNER_TOOL_CACHE", ""),
        os.environ.get("XDG_CACHE_HOME", ""),
        os.path.expanduser("~/.cache"),
        os.environ.get("RUNNER_TEMP", ""),
        os.environ.get("TMPDIR", ""),
        "/tmp",
    ]
    return [Path(parent, name) for parent in parents if os.path.isabs(parent)]


def _first_usable(candidates: list[Path]) -> Path:
    reasons = []
    for folder in candidates:
        if {":", ","} & set(str(folder)):
            reasons.append(f"{folder} has a colon or a comma, which PATH and conda take for the end of a folder.")
            continue
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # We run code from the cache, so a folder that another user made for us will not do.
            if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder
            reasons.append(f"{folder} is read-only or belongs to another user.")
        except OSError as error:
            reasons.append(str(error))
    raise Failure("cache-unusable", "No cache folder can be used", reasons, remedy="set cache-dir to one that can.")


def _last_used(partition: Path) -> float:
    return max((file.stat().st_mtime for file in (partition / "tenants").glob("*")), default=0.0)


def _nearly_full(folder: Path) -> bool:
    usage = shutil.disk_usage(folder)
    return usage.free < min(usage.total // 10, 10 * 2**30)


def _empty(folder: Path) -> None:
    for entry in folder.iterdir():
        shutil.rmtree(entry, ignore_errors=True)
