"""The registry of vendors."""

from __future__ import annotations

from importlib import import_module
from typing import Iterator, Mapping

from accel_actions.accelerators import unknown
from accel_actions.accelerators.base import Accelerator, Presence
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host

# Each folder, with the vendor's other names. One whose frameworks pose as another's, as MetaX's pose as NVIDIA's,
# comes after that one.
_FOLDERS = {
    "cuda": (),
    "rocm": (),
    "tpu": ("libtpu",),
    "xpu": ("oneapi",),
    "ipu": ("poplar",),
    "maca": ("metax",),
    "npu": ("ascend", "cann"),
    "cpu": (),
}


class _Registry(Mapping[str, Accelerator]):
    """Imports a vendor when it is first asked for, since most calls use one."""

    def __getitem__(self, name: str) -> Accelerator:
        if name not in _FOLDERS:
            raise KeyError(name)
        vendor: Accelerator = import_module(f"{__name__}.{name}").VENDOR
        return vendor

    def __iter__(self) -> Iterator[str]:
        return iter(_FOLDERS)

    def __len__(self) -> int:
        return len(_FOLDERS)


ACCELERATORS = _Registry()
ALIASES = {alias: name for name, aliases in _FOLDERS.items() for alias in aliases}


def choose(name: str, job: Job) -> Accelerator:
    """`auto` keeps what an earlier setup call chose, and otherwise goes by the hardware."""
    if name == "auto":
        name = job.state.accelerator
    return ACCELERATORS.get(name) or _detect(job)


def _detect(job: Job) -> Accelerator:
    presence = {name: vendor.devices.presence(job) for name, vendor in ACCELERATORS.items()}
    # A container sees the host's whole bus, so there what it was given counts first. On a host, a card whose
    # driver has died must not lose to a lesser one that works.
    least = max(*presence.values(), Presence.ON_THE_BUS) if host.in_container() else Presence.ON_THE_BUS
    found = [name for name, level in presence.items() if level >= least]
    if len(found) > 1:
        problem = f"This machine has several kinds of accelerator: {', '.join(found)}"
        raise Failure("several-accelerators", problem, remedy="set accelerator to the one that this job uses.")
    if not found:
        raise unknown.why_none_was_found()
    return ACCELERATORS[found[0]]
