"""What to empty, and how it went. Both travel to and from root as JSON."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from accel_actions.workspace.elevatable.globs import Glob

MOST_LISTED = 100


class FolderToEmpty(NamedTuple):
    path: str  # absolute, with no link in it
    device: int
    inode: int
    keep: list[Glob]
    drop: Sequence[Glob] = ()  # what goes even where it is kept
    # With a time, each kept `.git` loses what a job added to it. What is newer is the running job's own checkout.
    resets_repositories: float | None = None


class Remnant(NamedTuple):
    path: str
    owner: int | None
    reason: str


class Tally:
    def __init__(self, removed: int = 0, remaining: int = 0, denied: int = 0, remnants: Any = ()) -> None:
        self.removed = removed
        self.remaining = remaining
        self.denied = denied  # those of the remaining that root could remove
        self.remnants = [Remnant(*remnant) for remnant in remnants]  # the first few

    def add(self, other: Tally) -> None:
        self.removed += other.removed
        self.remaining += other.remaining
        self.denied += other.denied
        self.remnants = [*self.remnants, *other.remnants][:MOST_LISTED]
