"""What verification has learnt so far, as outputs and tables."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Iterable

from accel_actions.accelerators.base import Accelerator, Device, Inventory
from accel_actions.errors import Failure
from accel_actions.results import Result, Table
from accel_actions.verification.framework_check import Proof


@dataclass
class Findings:
    vendor: Accelerator
    inventory: Inventory = field(default_factory=lambda: Inventory([]))
    proofs: list[Proof] = field(default_factory=list)
    checking: str = "driver"

    def devices_in_brief(self) -> str:
        inventory = self.inventory
        names = Counter(device.name for device in inventory.devices)
        parts = [
            *(f"{count} x {name}" for name, count in names.items()),
            f"driver {inventory.driver_version}" if inventory.driver_version else "",
            "simulated" if inventory.simulated else "",
            "test kernel passed" if self._kernel_passed else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def _kernel_passed(self) -> bool:
        return bool(self.inventory.devices) and all(device.computed for device in self.inventory.devices)

    @property
    def computed(self) -> bool:
        return self._kernel_passed or bool(self.proofs)

    def result(self, failure: Failure | None = None) -> Result:
        devices = self.inventory.devices
        outputs: dict[str, object] = {
            "accelerator": self.vendor.name,
            "device-count": len(devices),
            "device-ids": [device.id for device in devices],
            "device-name": _distinct(device.name for device in devices),
            "device-memory": min((device.memory for device in devices if device.memory), default=None),
            "architecture": _distinct(device.architecture for device in devices),
            "driver-version": self.inventory.driver_version,
            "cause": "",
            "report": self._report(),
        }
        return Result(outputs, [*([self._device_table()] if devices else []), self._check_table(failure)])

    def _report(self) -> dict[str, object]:
        return {
            "accelerator": self.vendor.name,
            "computed": self.computed,
            "simulated": self.inventory.simulated,
            "driver-version": self.inventory.driver_version,
            **self.inventory.details,
            "devices": [_device_report(device) for device in self.inventory.devices],
            "frameworks": [
                {"name": proof.framework, "version": proof.version, "devices": proof.devices} for proof in self.proofs
            ],
        }

    def _device_table(self) -> Table:
        rows = [
            [str(device.id), device.name, _size(device.memory), _size(device.free_memory), device.architecture]
            for device in self.inventory.devices
        ]
        title = "Devices (simulated)" if self.inventory.simulated else "Devices"
        return Table(title, ["Id", "Name", "Memory", "Free", "Architecture"], rows)

    def _check_table(self, failure: Failure | None) -> Table:
        rows = []
        if self.inventory.devices:
            outcome = "computed on every device" if self._kernel_passed else "listed only"
            rows.append(["driver", self.inventory.driver_version, outcome])
        rows += [[proof.framework, proof.version, f"computed on {', '.join(proof.devices)}"] for proof in self.proofs]
        if failure:
            rows.append([self.checking, "", f"failed: {failure.cause}"])
        return Table(f"Checks on {self.vendor.name}", ["Check", "Version", "Result"], rows)


def _device_report(device: Device) -> dict[str, object]:
    return {
        "id": device.id,
        "name": device.name,
        "memory": device.memory,
        "free-memory": device.free_memory,
        "architecture": device.architecture,
        **device.details,
    }


def _distinct(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _size(mebibytes: int | None) -> str:
    return "unknown" if mebibytes is None else f"{mebibytes} MiB"
