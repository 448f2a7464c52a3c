"""The registry of vendors."""

from __future__ import annotations

from accel_actions.accelerators.base import Accelerator, Presence
from accel_actions.accelerators.cpu import Cpu
from accel_actions.accelerators.cuda import Cuda
from accel_actions.accelerators.ipu import Ipu
from accel_actions.accelerators.maca import Maca
from accel_actions.accelerators.rocm import Rocm
from accel_actions.accelerators.tpu import Tpu
from accel_actions.accelerators.xpu import Xpu
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host

_VENDORS: list[Accelerator] = [
    Cuda(),
    Rocm(),
    Tpu(),
    Xpu(),
    Ipu(),
    Maca(),
    Cpu(),
]
ACCELERATORS = {vendor.name: vendor for vendor in _VENDORS}
ALIASES = {alias: vendor.name for vendor in _VENDORS for alias in vendor.aliases}


def choose(name: str, job: Job) -> Accelerator:
    """`auto` keeps what an earlier setup call chose, and otherwise goes by the hardware."""
    if name == "auto":
        name = job.state.accelerator
    return ACCELERATORS.get(name) or _detect(job)


def _detect(job: Job) -> Accelerator:
    presence = {name: vendor.presence(job) for name, vendor in ACCELERATORS.items()}
    # A container sees the host's whole bus, so there what it was given counts first. On a host, a card whose
    # driver has died must not lose to a lesser one that works.
    least = max(*presence.values(), Presence.ON_THE_BUS) if host.in_container() else Presence.ON_THE_BUS
    found = [name for name, level in presence.items() if level >= least]
    if len(found) > 1:
        problem = f"This machine has several kinds of accelerator: {', '.join(found)}"
        raise Failure("several-accelerators", problem, remedy="set accelerator to the one that this job uses.")
    if not found:
        raise Failure(
            "no-device",
            "No accelerator was found",
            ["None is on the PCI bus or among the device nodes, and `auto` never falls back to the CPU."],
            remedy="check runs-on, or set accelerator: to cpu for a CPU job, or to a vendor for a compile-only job.",
        )
    return ACCELERATORS[found[0]]
