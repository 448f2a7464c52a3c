"""NVIDIA GPUs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterable, Sequence

from accel_actions.accelerators import marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.cuda import driver, frameworks, hardware, toolkit
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted, numbers


class Cuda(Accelerator):
    name = "cuda"
    noun = "GPU"

    def presence(self, job: Job) -> Presence:
        return hardware.presence()

    def sdk_folders(self, job: Job, python: Interpreter | None) -> Iterable[Path]:
        return toolkit.folders(job, python)

    def sdk_at(self, folder: Path, job: Job) -> Sdk | None:
        return toolkit.at(folder, job)

    def sdk_packages(self, version: str) -> Sequence[str]:
        pin = [f"cuda-version={dotted(numbers(version)[:2])}"] if version else []
        return ["cuda-nvcc", "cuda-cudart-dev", *pin]

    def activate(self, job: Job, setup: Setup) -> None:
        toolkit.activate(job, setup)

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        return driver.inventory(job, deadline)

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return frameworks.TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        return frameworks.explain(self, run, job, inventory)

    def sdk_tag(self, version: str) -> str:
        return "cu{}{}".format(*numbers(version), 0) if numbers(version) else ""

    def read_mark(self, local_version: str) -> Numbers | None:
        """`cu128`, `cuda12.8`, `cuda12.cudnn89` and `cu12torch2.4`. In a run of three digits the last is the minor."""
        found = re.search(r"(?<![a-z])cu(?:da)?\.?(\d+)(?:\.(\d+))?|(?<![a-z])cuda(?![a-z])", local_version)
        if not found:
            return None
        digits, minor = found.groups()
        if not digits:
            return ()
        if len(digits) > 2:
            return int(digits[:2]), int(digits[2:])
        if int(digits) >= 60:  # cu92
            return int(digits[0]), int(digits[1])
        return (int(digits), int(minor)) if minor else (int(digits),)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        """A toolkit has one major version's libraries, and runs what was built with it or an earlier minor."""
        return marks.same_major_and_no_newer(built_for, available)

    def driver_sdk_version(self, job: Job) -> Numbers:
        return driver.cuda_version(job)
