"""The folder that the compiler cache puts on PATH, whose scripts stand before the real compilers."""

from __future__ import annotations

from typing import Iterable

SHIMS = "compiler-shims"


def without_shims(folders: Iterable[str]) -> list[str]:
    return [folder for folder in folders if not folder.endswith(SHIMS)]
