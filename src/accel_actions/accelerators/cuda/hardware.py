"""What /sys, /proc and /dev say about NVIDIA GPUs, for when the driver will not."""

from __future__ import annotations

import re
from pathlib import Path

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Presence
from accel_actions.errors import Failure
from accel_actions.system import host

_NVIDIA = 0x10DE


def cards() -> list[host.PciDevice]:
    """The vendor also makes audio functions and NVSwitch bridges."""
    return [device for device in host.pci_devices(_NVIDIA) if device.base_class == host.DISPLAY_CLASS]


def nodes() -> list[Path]:
    jetson = [*host.glob("/dev/nvhost-gpu"), *host.glob("/dev/nvgpu/igpu*/ctrl")]
    wsl = host.glob("/dev/dxg") if host.glob("/usr/lib/wsl/*/libcuda.so.1") else []
    return [*host.glob("/dev/nvidia[0-9]*"), *jetson, *wsl]


def presence() -> Presence:
    if nodes():
        return Presence.EXPOSED
    return Presence.ON_THE_BUS if cards() else Presence.ABSENT


def kernel_driver_version() -> str:
    found = re.search(r"Module.*?\s(\d+\.\d+(\.\d+)?)\s", host.read(host.path("/proc/driver/nvidia/version")))
    return found[1] if found else host.read(host.path("/sys/module/nvidia/version"))


def why_unreachable(symptom: str) -> Failure | None:
    """A cause that lies below the driver's library, if there is one."""
    if nodes():
        return evidence.forbidden_node([host.path("/dev/nvidiactl"), *nodes(), host.path("/dev/nvidia-uvm")])
    on_bus = cards()
    if not on_bus:
        return evidence.no_device("NVIDIA GPU", "None is on the PCI bus, and there is no /dev/nvidia0.", symptom)
    seen = evidence.on_the_bus(on_bus)
    if not kernel_driver_version():
        remedy = "install NVIDIA's driver, or rebuild it for the running kernel, and reboot."
        problem = "NVIDIA's kernel driver is not loaded"
        return Failure("driver-missing", problem, [seen, symptom], fix_in="runner", remedy=remedy)
    if host.in_container():
        return evidence.not_in_container("GPU", "--gpus all", seen, "There is no /dev/nvidia0.", symptom)
    remedy = "run nvidia-smi once as root, or enable nvidia-persistenced, to create them."
    problem = "The GPU has no device nodes in /dev"
    return Failure("device-not-exposed", problem, [seen, symptom], fix_in="runner", remedy=remedy)
