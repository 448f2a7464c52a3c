"""The IPU model, which emulates IPUs on the CPU and looks like the real thing to a framework."""

from __future__ import annotations

import re

from accel_actions.accelerators import blame, faults
from accel_actions.accelerators.inventory import Device, Fault, Inventory
from accel_actions.job import Job
from accel_actions.system import host

_TF_FLAG = "--use_ipu_model"
# Each variable, the framework that reads it, and the values that turn the model on.
_SWITCHES = (
    ("JAX_IPU_USE_MODEL", "jax", r"(?i)^(y|yes|t|true|on|1)$"),
    ("POPTORCH_IPU_MODEL", "torch", r"^\s*-?0*[1-9]"),
    ("POPTORCH_SMALL_IPU_MODEL", "torch", r"^\s*-?0*[1-9]"),
    ("TF_POPLAR_FLAGS", "tensorflow", rf"{_TF_FLAG}(?!=(false|0))"),
)


def count(job: Job) -> int:
    """Simulated CPUs, from a setup for `cpu`, are no request for the model."""
    return 0 if job.state.accelerator == "cpu" else job.state.simulated_devices


def turn_on(job: Job, devices: int) -> None:
    job.set("JAX_IPU_USE_MODEL", "true")
    job.set("JAX_IPU_DEVICE_COUNT", str(devices))
    if not switches_on(job, "torch"):  # the small model would lose to this one
        job.set("POPTORCH_IPU_MODEL", "1")
    if not switches_on(job, "tensorflow"):
        job.set("TF_POPLAR_FLAGS", f"{job.get('TF_POPLAR_FLAGS')} {_TF_FLAG}".strip())


def switches_on(job: Job, framework: str = "") -> list[str]:
    names = [name for name, reader, on in _SWITCHES if framework in ("", reader) and re.search(on, job.get(name))]
    return faults.variables_set(job, *names)


def inventory(job: Job) -> Inventory:
    memory = host.memory()
    inventory = Inventory([Device(index, "IPU model", *memory) for index in range(count(job))], simulated=True)
    if not job.which("popc"):
        problem = "The IPU model is part of the Poplar SDK, which is not enabled"
        remedy = "use an image that has the SDK, or give setup-accelerator its sdk-path."
        missing = blame.in_workflow("driver-missing", problem, "There is no popc on PATH.", remedy=remedy)
        inventory.faults.append(faults.doubtful(missing))
    return inventory


def not_asked_for(switches: list[str]) -> Fault:
    return blame.in_workflow(
        "simulator",
        "The job would run on the IPU model, which is an emulator",
        *(f"{switch} is set." for switch in switches),
        remedy="turn the model off, or ask for it with setup-accelerator's simulated-devices.",
    )
