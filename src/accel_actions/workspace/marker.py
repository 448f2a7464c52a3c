"""A fresh file by which another process proves that a path leads it to our folder, and not to a namesake."""

from __future__ import annotations

import os
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator


@contextmanager
def marker_for(folder: Path) -> Iterator[Path]:
    """It is in the folder, or where root has taken that over, in the nearest one above that we can write to."""
    places = (place for place in (folder, *folder.parents) if os.access(place, os.W_OK | os.X_OK))
    marker = next(places, folder) / f".accel-actions-{os.urandom(16).hex()}"
    marker.touch(exist_ok=False)
    try:
        yield marker
    finally:
        with suppress(OSError):
            marker.unlink()
