"""Wheels in the cache. An entry is named after its hash and appears by one rename, so jobs need no lock."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Collection, Iterator

from accel_actions.system.cache import Cache
from accel_actions.wheels.releases import Asset

_ABANDONED_SECONDS = 6 * 3600
_PARTIAL = ".accel-actions-{}.part"


class Entry:
    """Each asset has a partition to itself, so that last month's nightly builds age out while today's are in use."""

    def __init__(self, cache: Cache, asset: Asset) -> None:
        self.folder = cache.partition("wheels", asset.sha256 or (asset.url, asset.updated, asset.size))
        remove_abandoned(self.folder)

    def stored(self, hashes: Collection[str]) -> Path | None:
        """A copy with one of the hashes. Where none is known, whichever was kept."""
        return next((file for file in self.folder.glob("*.whl") if not hashes or file.stem in hashes), None)

    def keep(self, download: Path, sha256: str) -> None:
        kept = download.replace(self.folder / f"{sha256}.whl")
        for other in set(self.folder.glob("*.whl")) - {kept}:
            other.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Removes the partial files that a killed job left."""
    for file in folder.glob(_PARTIAL.format("[0-9a-f]" * 16)):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                file.unlink()


@contextmanager
def partial_file(folder: Path) -> Iterator[Path]:
    """A hidden name for a file that is not whole yet. The file is removed unless it has been renamed."""
    file = folder / _PARTIAL.format(os.urandom(8).hex())
    try:
        yield file
    finally:
        with suppress(OSError):
            file.unlink()


def copy_intact(stored: Path, target: Path) -> bool:
    """False, with the entry dropped, if it no longer has the hash that it is named after."""
    with suppress(FileNotFoundError):  # another job has just dropped it
        if copy_and_hash(stored, target) == stored.stem:
            return True
    stored.unlink(missing_ok=True)
    return False


def copy_and_hash(source: Path, target: Path) -> str:
    """A copy and not a link, so that editing the fetched file leaves the cache alone."""
    # Both read one open file, in case another job replaces the entry meanwhile.
    with source.open("rb", buffering=0) as stream, ThreadPoolExecutor(1) as pool, target.open("wb") as copy:
        hashing = pool.submit(_sha256, stream.fileno())
        shutil.copyfileobj(stream, copy, 2**18)
        return hashing.result()


def _sha256(descriptor: int) -> str:
    digest, offset = hashlib.sha256(), 0
    while block := os.pread(descriptor, 2**20, offset):
        digest.update(block)
        offset += len(block)
    return digest.hexdigest()
