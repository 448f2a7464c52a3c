"""What /sys, /proc and /dev say about NVIDIA GPUs, for when the driver will not."""

from __future__ import annotations

import os
import re
from pathlib import Path

from accel_actions.accelerators import faults
from accel_actions.accelerators.inventory import Fault
from accel_actions.job import Job
from accel_actions.system import host

_NVIDIA = 0x10DE
_LIBRARY = "libcuda.so.1"
_GKE_FOLDER = "/usr/local/nvidia/lib64"
_WSL_FOLDERS = ("/usr/lib/wsl/lib", "/usr/lib/wsl/drivers/*")  # a container has only the second


def cards() -> list[host.PciDevice]:
    """The vendor also makes audio functions and NVSwitch bridges."""
    return [device for device in host.pci_devices(_NVIDIA) if device.base_class == host.DISPLAY_CLASS]


def nodes() -> list[Path]:
    jetson = [*host.glob("/dev/nvhost-gpu"), *host.glob("/dev/nvgpu/igpu*/ctrl")]
    wsl = host.glob("/dev/dxg") if any(host.glob(f"{folder}/{_LIBRARY}*") for folder in _WSL_FOLDERS) else []
    return [*host.glob("/dev/nvidia[0-9]*"), *jetson, *wsl]


def exposed_count() -> int:
    """A container sees the host's whole bus, and a card that is passed to a virtual machine is not ours."""
    driven = [] if host.in_container() else [card for card in cards() if card.link("driver") == "nvidia"]
    return max(len(host.glob("/dev/nvidia[0-9]*")), len(driven))


def is_on_gke() -> bool:
    """There a pod gets its device nodes directly, and NVIDIA_VISIBLE_DEVICES is only what its image says."""
    return host.path(f"{_GKE_FOLDER}/{_LIBRARY}").exists()


def driver_off_the_path(job: Job) -> Path | None:
    """The folder in which GKE or WSL has mounted the driver's libraries, unless the loader finds some already."""
    mounted = [file for folder in (_GKE_FOLDER, *_WSL_FOLDERS) for file in host.glob(f"{folder}/{_LIBRARY}")]
    if not mounted:
        return None
    searched = [Path(entry) for entry in job.entries("LD_LIBRARY_PATH") if Path(entry).name != "stubs"]
    is_found = any(os.path.exists(folder / _LIBRARY) for folder in searched)
    return None if is_found or _LIBRARY in host.read(host.path("/etc/ld.so.cache")) else mounted[0].parent


def kernel_driver_version() -> str:
    found = re.search(r"Module.*?\s(\d+\.\d+(\.\d+)?)\s", host.read(host.path("/proc/driver/nvidia/version")))
    return found[1] if found else host.read(host.path("/sys/module/nvidia/version"))


def why_unreachable(symptom: str) -> Fault | None:
    """A cause that lies below the driver's library, if there is one."""
    if nodes():
        return faults.forbidden_node([host.path("/dev/nvidiactl"), *nodes(), host.path("/dev/nvidia-uvm")])
    on_bus = cards()
    if not on_bus:
        return faults.no_device("NVIDIA GPU", "None is on the PCI bus, and there is no /dev/nvidia0.", symptom)
    seen = faults.on_the_bus(on_bus)
    if not kernel_driver_version():
        remedy = "install NVIDIA's driver, or rebuild it for the running kernel, and reboot."
        problem = "NVIDIA's kernel driver is not loaded"
        return Fault("driver-missing", problem, [seen, symptom], remedy)
    if host.in_container():
        return faults.not_in_container("GPU", "--gpus all", seen, "There is no /dev/nvidia0.", symptom)
    remedy = "run nvidia-smi once as root, or enable nvidia-persistenced, to create them."
    problem = "The GPU has no device nodes in /dev"
    return Fault("device-not-exposed", problem, [seen, symptom], remedy)
