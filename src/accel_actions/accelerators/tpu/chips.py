"""The TPU chips that /sys and /dev show."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from accel_actions.system import host


class Generation(NamedTuple):
    name: str  # empty when it is newer than this table
    devices: int = 0  # a chip, as JAX counts them; 0 is one for each PCI function
    memory: int | None = None  # GiB a device
    sparse_cores: int | None = None  # a chip


class Chip(NamedTuple):
    generation: Generation
    functions: list[host.PciDevice]
    nodes: list[Path]  # those that this job has


_GOOGLE, _V2_OR_V3, _V2_SUBSYSTEM = 0x1AE0, 0x0027, 0x004E
_V2 = Generation("v2", 2, 8, 0)
_GENERATIONS = {
    _V2_OR_V3: Generation("v3", 2, 16, 0),
    0x005E: Generation("v4", 1, 32, 4),
    0x0063: Generation("v5e", 1, 16, 0),
    0x0062: Generation("v5p", 1, 95, 4),
    0x006F: Generation("v6e", 1, 32, 2),
    0x0076: Generation("7x", 2, 96, 4),
    0x0083: Generation("8i"),
    0x007C: Generation("8t"),
    0x0056: Generation(""),
}
_DISK_AND_NIC = (0x001F, 0x0042)
_STORAGE_NETWORK_AND_DISPLAY_CLASSES = (0x01, 0x02, host.DISPLAY_CLASS)
MASK = "TPU_VISIBLE_CHIPS"


def on_the_bus() -> list[Chip]:
    slots: dict[str, list[host.PciDevice]] = {}
    everything = host.pci_devices(_GOOGLE)
    # A host has one generation, so beside a known chip, an unknown device is something else.
    known = [function for function in everything if function.number("device") in _GENERATIONS]
    for function in known or filter(_may_be_new_chip, everything):
        slots.setdefault(function.address.partition(".")[0], []).append(function)
    chips = []
    for index, functions in enumerate(slots.values()):
        vfio = [node for node in map(_vfio_node, functions) if node]
        accel = host.glob(f"/dev/accel{index}")
        chips.append(Chip(_generation(functions[0]), functions, vfio or accel))
    return chips


def _may_be_new_chip(function: host.PciDevice) -> bool:
    """A cloud VM's disk and NIC are Google's too, and either can be on vfio."""
    device, kind = function.number("device"), function.base_class
    if device in _DISK_AND_NIC or kind in _STORAGE_NETWORK_AND_DISPLAY_CLASSES:
        return False
    has_node = _vfio_node(function) or host.glob("/dev/accel[0-9]*")
    return kind == host.ACCELERATOR_CLASS or function.link("driver") == "vfio-pci" or bool(has_node)


def _generation(function: host.PciDevice) -> Generation:
    if (function.number("device"), function.number("subsystem_device")) == (_V2_OR_V3, _V2_SUBSYSTEM):
        return _V2
    return _GENERATIONS.get(function.number("device"), Generation(""))


def _vfio_node(function: host.PciDevice) -> Path | None:
    group = function.link("iommu_group")
    node = host.path(f"/dev/vfio/{group}")
    return node if group and node.exists() else None
