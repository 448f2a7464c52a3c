"""Putting an SDK's folders on the job's search paths."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.activation import Sourced
from accel_actions.versions import numbers


def prepend_existing(job: Job, root: Path, folders: Mapping[str, Sequence[str]]) -> None:
    for variable, names in folders.items():
        job.prepend(variable, *(root / name for name in names if (root / name).is_dir()))


def append_libraries(job: Job, *folders: Path) -> None:
    """A driver's libraries go last, so that any copy that the job has chosen still wins."""
    if folders:
        entries = dict.fromkeys([*job.entries("LD_LIBRARY_PATH"), *map(str, folders)])
        job.set("LD_LIBRARY_PATH", os.pathsep.join(entries))


def named_by(job: Job, *variables: str) -> list[Path]:
    return [Path(job.get(name)) for name in variables if job.get(name)]


def owning(job: Job, program: str) -> list[Path]:
    """The folder whose `bin` has the program that is on PATH."""
    found = job.which(program)
    return [Path(found).resolve().parent.parent] if found else []


def newest_first(folders: Iterable[Path]) -> list[Path]:
    return sorted(folders, key=lambda folder: numbers(folder.name), reverse=True)


def is_shared_prefix(root: Path) -> bool:
    """/usr and a conda prefix hold much more than an SDK, so their `lib` must stay off LD_LIBRARY_PATH."""
    return root == Path("/usr") or (root / "conda-meta").exists()


def is_inside(entry: str, root: Path) -> bool:
    real = Path(os.path.realpath(entry))
    return bool(entry) and root.resolve() in (real, *real.parents)


def script_failed(script: Path, reason: str, sourced: Sourced) -> Failure:
    return Failure(
        "sdk-broken",
        f"{script} {reason}",
        [f"It {sourced.finished.ending}.", sourced.finished.tail()],
        fix_in="runner",
        remedy="repair the installation, or set sdk-path to another.",
    )
