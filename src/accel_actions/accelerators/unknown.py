"""Accelerators that have no folder here. `auto` can only name them."""

from __future__ import annotations

from accel_actions.errors import Failure
from accel_actions.system import host

_HABANA, _AMAZON = 0x1DA3, 0x1D0F
_NEURON_DEVICES = range(0x7064, 0x8000)  # Amazon's disks and NICs lie outside it
_PROCESSORS = (0x8086, 0x1022)  # Intel's and AMD's laptop processors have a small NPU, which no job means


def why_none_was_found() -> Failure:
    found = {device.address: name for device in host.pci_devices() if (name := _name(device))}
    if not found:
        return Failure(
            "no-device",
            "No accelerator was found",
            ["None is on the PCI bus or among the device nodes, and `auto` never falls back to the CPU."],
            remedy="check runs-on, or set accelerator: to cpu for a CPU job, or to a vendor for a compile-only job.",
        )
    return Failure(
        "unknown-accelerator",
        f"This machine has {' and '.join(dict.fromkeys(found.values()))}, which accel-actions does not know",
        [f"On the PCI bus: {', '.join(found)}."],
        remedy="set accelerator to none, name the vendor's scripts in activate, and check the device in your own step.",
    )


def _name(device: host.PciDevice) -> str:
    vendor, model = device.number("vendor"), device.number("device")
    if vendor == _HABANA:
        return "Intel Gaudi"
    if vendor == _AMAZON and model in _NEURON_DEVICES:
        return "AWS Neuron"
    if device.base_class == host.ACCELERATOR_CLASS and vendor not in _PROCESSORS:
        return f"an accelerator with the PCI id {vendor:04x}:{model:04x}"
    return ""
