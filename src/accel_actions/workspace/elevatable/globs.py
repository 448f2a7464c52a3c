"""Globs that are matched one path component at a time, so that a walk knows where nothing can match."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Iterable, Tuple

Glob = Tuple[str, ...]
WHOLE: Glob = ()


def below(globs: Iterable[Glob], name: str) -> set[Glob]:
    """What is left of the globs inside the entry `name`. It holds WHOLE if one matches the entry itself."""
    left = set()
    for glob in globs:
        while glob[:1] == ("**",):
            left.add(glob)
            glob = glob[1:]
        if not glob or name == glob[0] or fnmatchcase(name, glob[0]):
            left.add(glob[1:])
    if ("**",) in left:
        left.add(WHOLE)
    return left


def exactly(parts: Iterable[str]) -> Glob:
    return tuple("".join(f"[{letter}]" if letter in "*?[" else letter for letter in part) for part in parts)
