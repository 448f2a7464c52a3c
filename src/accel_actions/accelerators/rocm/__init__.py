"""AMD GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

from accel_actions.accelerators import evidence
from accel_actions.accelerators import marks as marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.rocm import devices, sdk, topology
from accel_actions.accelerators.rocm.builds import RocmBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers
from accel_actions.versions import dotted as dotted
from accel_actions.versions import numbers as numbers

_TARGETS = {
    "torch": Target("torch", "cuda", "a ROCm build of torch"),
    "jax": Target("jax", "rocm", "JAX's ROCm plugin"),
    "tensorflow": Target("tensorflow", "GPU", "tensorflow-rocm"),
    "paddle": Target("paddle", "gpu", "a ROCm build of Paddle"),
}
_NO_KERNELS = r"NoBinaryForGpu|invalid device function|no kernel image|TensileLibrary.*for GPU arch"


class Rocm(Accelerator):
    name = "rocm"
    builds = RocmBuilds()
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
