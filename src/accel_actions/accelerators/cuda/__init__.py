"""NVIDIA GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Sequence

from accel_actions.accelerators import marks as marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.cuda import driver, frameworks, hardware, toolkit
from accel_actions.accelerators.cuda.builds import CudaBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers
from accel_actions.versions import dotted, numbers


class Cuda(Accelerator):
    name = "cuda"
    builds = CudaBuilds()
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
