"""Finds a Python of a given version on the machine."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter, inspect
from accel_actions.versions import dotted, has_prefix, numbers


def fits(python: Interpreter, wanted: str) -> bool:
    """`wanted` is empty, a prefix such as 3.12, or a range such as >=3.10,<3.13. A final t means free-threaded."""
    return not wanted or (python.is_free_threaded == wanted.endswith("t") and _admits(wanted, python.version))


def conda_specs(wanted: str) -> list[str]:
    version = wanted.rstrip("t")
    specs = [f"python{'=' * version[0].isdigit()}{version}"] if wanted else []
    return [*specs, "python-freethreading"] if wanted.endswith("t") else specs


def find_python(wanted: str, job: Job) -> Interpreter | None:
    for executable in _candidates(wanted, job):
        with suppress(Failure, OSError):  # pyenv leaves a shim for every version, and most refuse to run
            python = inspect(executable, job)
            if fits(python, wanted):
                return python
    return None


def _admits(wanted: str, version: str) -> bool:
    if wanted[0].isdigit():
        return has_prefix(version, wanted)
    from packaging.specifiers import SpecifierSet

    return version in SpecifierSet(wanted.rstrip("t"))


def _candidates(wanted: str, job: Job) -> Iterator[str]:
    """The newest first, of PATH's, then of the tool cache's, then of pyenv's."""
    ending = "t" if wanted.endswith("t") else ""
    minors = [minor for minor in range(30, 7, -1) if any(_admits(wanted, f"3.{minor}.{patch}") for patch in range(30))]
    for name in (f"python3.{minor}{ending}" for minor in minors):
        yield from (f"{folder}/{name}" for folder in job.entries("PATH") if os.access(f"{folder}/{name}", os.X_OK))
    pyenv = job.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    for root, layout in ((job.get("RUNNER_TOOL_CACHE"), "Python/{}/*/bin/python3"), (pyenv, "versions/{}/bin/python3")):
        if root:
            with suppress(OSError):
                found = [
                    (numbers(path.relative_to(root).parts[1]), path) for path in Path(root).glob(layout.format("3.*"))
                ]
                yield from (
                    str(path) for version, path in sorted(found, reverse=True) if _admits(wanted, dotted(version))
                )
