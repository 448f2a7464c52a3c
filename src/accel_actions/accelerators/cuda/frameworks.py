"""How each framework reaches an NVIDIA GPU, and why it did not."""

from __future__ import annotations

import re

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Target
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.versions import numbers

TARGETS = {
    "torch": Target("torch", "cuda", "a CUDA build of torch"),
    "jax": Target("jax", "cuda", '"jax[cuda13]", or "jax[cuda12]" for a driver older than 580'),
    "tensorflow": Target("tensorflow", "GPU", '"tensorflow[and-cuda]"'),
    "paddle": Target("paddle", "gpu", "paddlepaddle-gpu"),
}
_DRIVER_TOO_OLD = (
    r"driver on your system is too old|version is insufficient|INSUFFICIENT_DRIVER|unsupported.(toolchain|PTX)"
)
_NO_KERNELS = (
    r"no kernel image|NO_BINARY_FOR_GPU|is not compatible with the current PyTorch|Mismatched GPU Architecture"
)


def explain(vendor: Accelerator, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
    if failure := evidence.check_build(vendor, run):
        return failure
    if run.passed:
        return None
    built_with = _cuda_version(run)
    if run.framework == "jax" and run.facts and not built_with:
        return evidence.wrong_build(vendor, run, "has no CUDA plugin, so it would run on the CPU")
    supported = inventory.details["cuda-version"]
    if numbers(built_with)[:1] > numbers(supported)[:1] or re.search(_DRIVER_TOO_OLD, run.output, re.IGNORECASE):
        return Failure(
            "driver-mismatch",
            f"{run.title} was built for a newer driver",
            [f"It uses CUDA {built_with or '(unknown)'}; driver {inventory.driver_version} runs CUDA {supported}."],
            remedy=f"install a build for CUDA {supported} or older, or have the runner's driver upgraded.",
        )
    if run.framework == "tensorflow" and "Cannot dlopen some GPU libraries" in run.output:
        return evidence.wrong_build(vendor, run, "cannot load CUDA's libraries, so it would run on the CPU")
    return evidence.check_kernels(run, inventory, _NO_KERNELS, "add it to the build's architecture list")


def _cuda_version(run: FrameworkRun) -> str:
    if run.framework != "jax":
        return str(run.facts.get("cuda") or run.facts.get("cuda_version") or "")
    names = " ".join(f"{name}=={version}" for name, version in run.python.distributions.items())
    found = re.search(r"jax-cuda(\d+)-|jaxlib==\S*cuda(\d\d)", names)
    return (found[1] or found[2]) if found else ""
