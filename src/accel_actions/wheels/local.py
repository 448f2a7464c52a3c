"""The same choosing for wheels that are already on disk."""

from __future__ import annotations

import glob
import os
from pathlib import Path
from typing import Sequence

from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system.interpreter import Interpreter
from accel_actions.wheels.choose import Chooser
from accel_actions.wheels.sdk import JobSdk
from accel_actions.wheels.tags import tags_of
from accel_actions.wheels.wanted import Wanted
from accel_actions.wheels.wheel import Wheel, read_name


def choose_local(patterns: Sequence[str], job: Job, python: Interpreter, reporter: Reporter) -> dict[str, list[Path]]:
    """The best wheel of each project that a pattern matches, as absolute paths. A project has one file in all."""
    matches = {Wanted(pattern): _wheels_matching(pattern) for pattern in patterns}
    best = Chooser(tags_of(python, job), JobSdk(job), reporter).choose(matches)
    return {
        wanted.text: list(dict.fromkeys(Path(best[wheel.project].source) for wheel in wheels))
        for wanted, wheels in matches.items()
    }


def _wheels_matching(pattern: str) -> list[Wheel]:
    path = os.path.expanduser(pattern)
    found = [path] if os.path.isfile(path) else sorted(glob.glob(path, recursive=True))
    files = [os.path.abspath(file) for file in found if os.path.isfile(file)]
    wheels = {file: read_name(os.path.basename(file), file) for file in files}
    misnamed = [file for file, wheel in wheels.items() if not wheel and file.endswith(".whl")]
    if misnamed:
        remedy = "give it the name that it was built with: PROJECT-VERSION-PYTHON-ABI-PLATFORM.whl."
        raise Failure("wheel-misnamed", f"{misnamed[0]} does not have a wheel's name", remedy=remedy)
    if not any(wheels.values()):
        raise Failure(
            "wheel-not-found",
            f"No wheel matches {pattern}",
            [f"The working directory is {os.getcwd()}."],
            remedy="build or download the wheel in an earlier step, or correct the pattern.",
        )
    return [wheel for wheel in wheels.values() if wheel]
