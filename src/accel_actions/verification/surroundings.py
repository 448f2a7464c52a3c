"""What else the owner of a failed job needs to know: the room that it has, and its packages' versions."""

from __future__ import annotations

import math
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from accel_actions.accelerators import faults
from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.inventory import Fault, Inventory, Weight
from accel_actions.system import host
from accel_actions.system.interpreter import Interpreter

_FRAMEWORK_PACKAGES = r"^(torch|jax|tensorflow|tf-|keras|paddle|numpy$)|triton"
_SHARED_MEBIBYTES_A_DEVICE = 64  # which is all that Docker and Kubernetes give a container unasked
_LEAST_DISK_MEBIBYTES = 1024


def packages(vendor: Accelerator, python: Interpreter | None) -> dict[str, str]:
    pattern = "|".join(filter(None, [_FRAMEWORK_PACKAGES, vendor.frameworks.packages]))
    installed = sorted(python.distributions.items()) if python else []
    return {name: version for name, version in installed if re.search(pattern, name)}


def room() -> dict[str, dict[str, int]]:
    """In MiB. The workspace's disk is the one that the step runs on."""
    found = {}
    for name, folder in {"shared-memory": host.path("/dev/shm"), "disk": Path(os.curdir)}.items():
        with suppress(OSError):
            usage = shutil.disk_usage(folder)
            found[name] = {"size": usage.total >> 20, "free": usage.free >> 20}
    return found


def lack_of_room(inventory: Inventory, noun: str) -> list[Fault]:
    count = 0 if inventory.simulated else len(inventory.devices)
    shared, disk = _free("shared-memory"), _free("disk")
    found = []
    if not shared:
        found.append(shared_memory_fault("/dev/shm is full", Weight.WARNING))
    elif count > 1 and shared < count * _SHARED_MEBIBYTES_A_DEVICE:
        problem = f"/dev/shm has {shared} MiB free, too little for {count} {noun}s to work together"
        found.append(shared_memory_fault(problem, Weight.WARNING))
    if disk < _LEAST_DISK_MEBIBYTES:
        found.append(Fault("disk-full", f"The workspace's disk has {disk} MiB free", weight=Weight.WARNING))
    return found


def shared_memory_is_full() -> bool:
    return not _free("shared-memory")


def shared_memory_fault(problem: str, weight: Weight = Weight.FINAL) -> Fault:
    enlarge = faults.in_container_add("--shm-size 8g", "mount an emptyDir with `medium: Memory` on it")
    remedy = enlarge if host.in_container() else "remove what earlier jobs left there, or enlarge it."
    return Fault("disk-full", problem, (), remedy, weight)


def _free(place: str) -> float:
    usage = room().get(place)
    return usage["free"] if usage and usage["size"] else math.inf
