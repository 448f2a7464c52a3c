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


def find_python(version: str, job: Job) -> Interpreter | None:
    for executable in _candidates(version, job):
        with suppress(Failure, OSError):  # pyenv leaves a shim for every version, and most refuse to run
            python = inspect(executable, job)
            if has_prefix(python.version, version):
                return python
    return None


def _candidates(version: str, job: Job) -> Iterator[str]:
    name = f"python{dotted(numbers(version)[:2])}"
    yield from (f"{folder}/{name}" for folder in job.entries("PATH") if os.access(f"{folder}/{name}", os.X_OK))
    pyenv = job.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    for root, layout in ((job.get("RUNNER_TOOL_CACHE"), "Python/{}/*/bin/python3"), (pyenv, "versions/{}/bin/python3")):
        if root:
            with suppress(OSError):
                found = [path.relative_to(root) for path in Path(root).glob(layout.format("3.*"))]
                fitting = [
                    path for path in found if has_prefix(path.parts[1], version) and "freethreaded" not in str(path)
                ]
                yield from (f"{root}/{path}" for path in sorted(fitting, key=lambda path: numbers(path.parts[1]))[::-1])
