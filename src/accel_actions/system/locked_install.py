"""Installs one of our own hashed locks into a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.system.process import Deadline, run

# The job's settings for where packages come from apply. Those for what to install, or where to, do not.
_OVERRIDES = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIREMENT": os.devnull,
    "PIP_NO_BINARY": ":none:",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_USER": "0",
    "PIP_DRY_RUN": "0",
}


def install_locked(pip: Sequence[str], lock: Path, folder: Path, job_variables: Mapping[str, str]) -> None:
    variables = {
        name: value
        for name, value in job_variables.items()
        if not name.endswith("TOKEN") and not name.startswith(("ACCEL_INPUT_", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"))
    }
    options = ["--no-deps", "--require-hashes", "--only-binary=:all:", "--no-compile", "--no-cache-dir", "--no-input"]
    options += ["--quiet", "--retries=2", "--disable-pip-version-check"]
    command = [*pip, "install", *options, f"--target={folder}", f"--requirement={lock}"]
    finished = run(command, Deadline(600), {**variables, **_OVERRIDES}, what=f"Installing {lock.name}", cwd="/")
    finished.raise_if_disk_is_full()
    if finished.returncode:
        raise Failure(
            "tool-install-failed",
            f"pip could not install the packages in {lock.name}, which accel-actions itself needs",
            [finished.tail()],
            fix_in="runner",
            remedy="let pip reach a package index that has them.",
        )
