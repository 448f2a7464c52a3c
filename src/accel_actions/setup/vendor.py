"""Which accelerator a setup call is for."""

from __future__ import annotations

from accel_actions import accelerators
from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.cpu import Cpu
from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.setup.options import SetupOptions


class _NoAccelerator(Cpu):
    name = "none"
    can_simulate = False

    def sdk_tag(self, version: str) -> str:
        return ""


def choose_vendor(options: SetupOptions, job: Job) -> Accelerator:
    earlier = job.recall("ACCELERATOR")
    name = (earlier or options.accelerator) if options.accelerator in ("auto", "none") else options.accelerator
    vendor = _NoAccelerator() if name == "none" else accelerators.choose(name, job)
    if options.simulated_devices and not vendor.can_simulate:
        raise BadInput("simulated-devices", f"{vendor.name} has no simulator")
    if vendor.name != earlier:
        job.remember("SDK_PATH", "")
        job.remember("SIMULATED_DEVICES", "")
    job.remember("ACCELERATOR", vendor.name)
    if options.simulated_devices:
        job.remember("SIMULATED_DEVICES", str(options.simulated_devices))
    return vendor
