"""What the job asks of its devices, and whether they meet it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Device, Inventory
from accel_actions.errors import Failure
from accel_actions.options import Kind


@dataclass(frozen=True)
class Memory:
    text: str
    mebibytes: float = 0
    share: float = 0

    def of(self, device: Device) -> float:
        return self.mebibytes + self.share * (device.memory or 0)


def _parse_memory(text: str) -> Memory:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:(%)|([mgt])(i?b?))", text.lower())
    if not found or (found[2] and float(found[1]) > 100):
        raise ValueError(text)
    if found[2]:
        return Memory(text, share=float(found[1]) / 100)
    base = 1000 if found[4] == "b" else 1024
    return Memory(text, mebibytes=float(found[1]) * base ** ("mgt".index(found[3]) + 2) / 2**20)


MEMORY = Kind("a size with its unit, such as 20GiB or 20 GB, or a share, such as 90%", _parse_memory)


@dataclass(frozen=True)
class Requirements:
    """Name and memory hold for every visible device, since the job may use any of them."""

    count: int = 1
    free_memory: Memory | None = None
    name: str = ""

    def check(self, inventory: Inventory, noun: str) -> None:
        for device in inventory.devices:
            self._check_name(device, noun)
        self.check_count(len(inventory.devices), "The driver", inventory, noun)
        self.check_known(inventory, noun)

    def check_known(self, inventory: Inventory, noun: str) -> None:
        """All but what a framework may yet correct: the count, and the names that are unknown."""
        for device in inventory.devices:
            if device.name_is_known:
                self._check_name(device, noun)
            self._check_memory(device, inventory, noun)

    def check_count(self, count: int, witness: str, inventory: Inventory, noun: str) -> None:
        if count < self.count:
            raise Failure(
                "too-few-devices",
                f"{witness} sees {count} {noun}{'s' * (count != 1)}, and the job needs {self.count}",
                inventory.notes,
                fix_in="runner",
                remedy="find the missing devices or widen the mask; if the runner is meant to be so, change runs-on.",
            )

    def _check_name(self, device: Device, noun: str) -> None:
        name, pattern = device.name.lower(), self.name.lower()
        if pattern and name != pattern and not fnmatchcase(name, pattern):
            hint = f"write device-name as '*{self.name}*', since it must match the whole name."
            raise Failure(
                "wrong-device",
                f"{noun} {device.id} is {device.name}, which does not match {self.name!r}",
                remedy=hint if fnmatchcase(name, f"*{pattern}*") else "check runs-on and device-name.",
            )

    def _check_memory(self, device: Device, inventory: Inventory, noun: str) -> None:
        if not self.free_memory:
            return
        title, needed = f"{noun} {device.id} ({device.name})", self.free_memory.of(device)
        need = f"the job needs {self.free_memory.text} ({needed:.0f} MiB)"
        if device.memory is not None and device.memory < needed:
            problem = f"{title} has {device.memory} MiB in all, and {need}"
            raise Failure("wrong-device", problem, remedy="check runs-on and min-free-memory.")
        if device.free_memory is None:
            inventory.warnings.append(f"{title} does not report its free memory, so min-free-memory was not checked.")
        elif device.free_memory < needed:
            raise evidence.busy(f"{title} has {device.free_memory} MiB free, and {need}", device.holders)
