"""AMD GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

from accel_actions.accelerators import evidence, marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.rocm import devices, sdk, topology
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted, numbers

_TARGETS = {
    "torch": Target("torch", "cuda", "a ROCm build of torch"),
    "jax": Target("jax", "rocm", "JAX's ROCm plugin"),
    "tensorflow": Target("tensorflow", "GPU", "tensorflow-rocm"),
    "paddle": Target("paddle", "gpu", "a ROCm build of Paddle"),
}
_NO_KERNELS = r"NoBinaryForGpu|invalid device function|no kernel image|TensileLibrary.*for GPU arch"


class Rocm(Accelerator):
    name = "rocm"
    noun = "GPU"
    listing_is_final = False

    def presence(self, job: Job) -> Presence:
        return topology.presence()

    def sdk_folders(self, job: Job, python: Interpreter | None) -> Iterable[Path]:
        return sdk.folders(job)

    def sdk_at(self, folder: Path, job: Job) -> Sdk | None:
        return sdk.at(folder)

    def activate(self, job: Job, setup: Setup) -> None:
        sdk.activate(job, setup)

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        return devices.inventory(job, deadline)

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        if run.framework == "jax":
            failure = evidence.check_plugin(self, run, r"^jax.*rocm", "ROCm plugin")
        else:
            failure = evidence.check_build(self, run)
        override = evidence.variables_set(job, "HSA_OVERRIDE_GFX_VERSION")
        otherwise = "hide an unsupported GPU, such as a processor's own, with ROCR_VISIBLE_DEVICES"
        return failure or evidence.check_kernels(run, inventory, _NO_KERNELS, otherwise, *override)

    def sdk_tag(self, version: str) -> str:
        return f"rocm{dotted(numbers(version)[:2])}" if numbers(version) else ""

    def read_mark(self, local_version: str) -> Numbers | None:
        return marks.version_after("rocm(?:sdk)?", local_version)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        return marks.same_major_and_no_newer(built_for, available)
