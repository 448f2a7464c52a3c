"""Names the cause when a framework did not prove the device."""

from __future__ import annotations

import re
from typing import Sequence

from accel_actions.accelerators import ACCELERATORS, blame, faults
from accel_actions.accelerators.base import Accelerator, FrameworkRun
from accel_actions.accelerators.inventory import Fault
from accel_actions.verification import surroundings

_JAX_CHOICES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "JAX_DEFAULT_DEVICE")
_BROKEN = (
    r"(?i)uncorrectable (ECC|NVLink)|(ECC|NVLINK)_UNCORRECTABLE|multi.?bit ECC|fallen off the bus|GPU is lost"
    r"|ERROR_DEVICE_LOST|HW Exception|hardware (memory )?error"
)
_BUSY = r"(?i)out.?of.?(device.)?memory|resource.?exhausted|ALLOC_FAILED|busy or unavailable|resource busy"


def diagnose(name: str, vendor: Accelerator, run: FrameworkRun, symptoms: list[str], imported: bool) -> Fault | None:
    """`name` is the framework as the job named it: Keras, where the run is its backend's."""
    if symptom := blame.line_with(_BROKEN, run):
        remedy = "look in the kernel log, and reset the device or reboot. If it recurs, replace it."
        return Fault("device-unhealthy", f"{name} met a hardware error on the {run.noun}", [symptom], remedy)
    if blame.line_with("Bus error", run) and surroundings.shared_memory_is_full():  # OpenMP maps a file there
        return surroundings.shared_memory_fault(f"{name} crashed, because /dev/shm is full")
    fault = _steered_away(name, run) or _another_build(vendor, run) or vendor.frameworks.explain(run)
    if fault or run.passed:
        return fault
    if run.facts and re.search(_BUSY, run.output):
        holders = [holder for device in run.inventory.devices for holder in device.holders]
        return faults.busy(f"{name} finds the {run.noun} busy or full", holders, symptoms[-1])
    plugins = blame.installed(run, run.target.plugin) if run.target.plugin else []
    if run.facts and run.target.plugin and not (plugins or run.target.device in run.facts.get("plugins", [])):
        return blame.wrong_build(run, f"has no plugin for this {run.noun}, so it would run on the CPU")
    remedy = f"mend the installation in {run.python.prefix}"
    if plugins:
        remedy += f". It has {', '.join(plugins)}, which must suit the versions of {run.framework} and of the SDK"
    return blame.in_workflow(
        "framework-error",
        f"{run.title} cannot compute on the {run.noun}" if imported else f"{name} cannot be imported",
        *symptoms,
        *faults.variables_set(run.job, *_device_variables(name, run)),
        remedy=f"{remedy}.",
    )


def _another_build(vendor: Accelerator, run: FrameworkRun) -> Fault | None:
    """Frameworks give several vendors' GPUs one name, so even a run that passed may have been on another's."""
    if not (run.facts and run.target.needs_own_build):
        return None
    owners = [name for name, other in ACCELERATORS.items() if other.frameworks.owns_build(run.facts)]
    if not owners:
        return blame.wrong_build(run, "is a CPU-only build")
    if owners[-1] != vendor.name:
        return blame.wrong_build(run, f"is built for {owners[-1]}, not {vendor.name}")
    return None


def _device_variables(name: str, run: FrameworkRun) -> Sequence[str]:
    if run.framework == "jax":
        return _JAX_CHOICES
    return ["KERAS_TORCH_DEVICE"] if (name, run.framework) == ("keras", "torch") else []


def _steered_away(name: str, run: FrameworkRun) -> Fault | None:
    """A variable of the job's that sends the framework elsewhere."""
    for variable in [] if run.passed else _device_variables(name, run):
        first_choice = run.job.get(variable).split(",")[0].strip().lower()
        if first_choice == "cpu" != run.target.device:
            return blame.in_workflow(
                "device-hidden",
                f"{name} is told to use the CPU",
                f"{variable}={run.job.get(variable)} is set.",
                remedy=f"remove {variable}, or set it to {run.target.device}.",
            )
    return None
