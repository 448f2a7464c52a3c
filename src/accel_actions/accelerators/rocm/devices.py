"""The AMD GPUs that the job can see: the kernel's list, then HIP's check of each, if the machine has HIP."""

from __future__ import annotations

from typing import Any

from accel_actions.accelerators import evidence, masks
from accel_actions.accelerators.base import Device, Inventory
from accel_actions.accelerators.rocm import sdk, topology
from accel_actions.accelerators.rocm.topology import Gpu
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline

_STACK_MASK = "ROCR_VISIBLE_DEVICES"
_HIP_MASKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_CONTAINER_OPTIONS = f"--device {topology.KFD} --device /dev/dri"


def inventory(job: Job, deadline: Deadline) -> Inventory:
    kfd, everything = host.path(topology.KFD), topology.gpus()
    given = [gpu for gpu in everything if gpu.node.exists()]
    if not (kfd.exists() and given):
        missing = "GPU in the KFD topology with a node in /dev/dri" if kfd.exists() else topology.KFD
        return evidence.without_node("AMD GPU", topology.cards(), missing, _CONTAINER_OPTIONS)
    if failure := evidence.forbidden_node([kfd]):
        raise failure
    nodes = evidence.usable_nodes([gpu.node for gpu in given])
    usable = [gpu for gpu in given if gpu.node in nodes]
    mask_settings = evidence.variables_set(job, _STACK_MASK, *_HIP_MASKS)
    gpus = _visible(usable, job)
    if not gpus:
        return Inventory([], doubt=evidence.hidden("GPU", mask_settings))
    holders = [host.describe_process(pid) for pid in host.holders([kfd])]
    inventory = Inventory(
        [_device(index, gpu, holders, everything) for index, gpu in enumerate(gpus)],
        host.read(host.path("/sys/module/amdgpu/version")),
        notes=[*mask_settings, f"GPUs in the KFD topology: {len(everything)}; this user can open {len(usable)}."],
    )
    try:
        _check_with_hip(inventory, job, deadline)
    except Failure as failure:  # a framework's wheel may bring a newer HIP that works
        inventory.doubt = failure
    if discrete := [device for device in inventory.devices if not topology.is_integrated(device.architecture)]:
        inventory.passed_over, inventory.devices = len(inventory.devices) - len(discrete), discrete
    return inventory


def _visible(gpus: list[Gpu], job: Job) -> list[Gpu]:
    """HIP's indices count within the stack's selection."""
    hip_mask = next((name for name in _HIP_MASKS if name in job.variables), None)
    for name in (_STACK_MASK, hip_mask):
        if name and name in job.variables:
            chosen = masks.select(gpus, job.get(name), [gpu.uuid for gpu in gpus])
            gpus = gpus if chosen is None else chosen
    return gpus


def _device(index: int, gpu: Gpu, holders: list[str], everything: list[Gpu]) -> Device:
    name, used = gpu.card_says("product_name"), gpu.card_says("mem_info_vram_used")
    is_whole_card = sum(other.uuid == gpu.uuid for other in everything) == 1
    return Device(
        index,
        name or f"AMD GPU {gpu.device_id:#06x}",
        gpu.memory >> 20 or None,
        max(0, gpu.memory - int(used)) >> 20 if gpu.memory and used.isdigit() and is_whole_card else None,
        gpu.architecture,
        holders=holders,
        name_is_known=bool(name),
    )


def _check_with_hip(inventory: Inventory, job: Job, deadline: Deadline) -> None:
    library = sdk.runtime(job)
    if not library:
        return
    budget = deadline.within(evidence.LISTING_SECONDS)
    found = evidence.run_driver_probe("hip", "The HIP check", job, budget, str(library))
    if "load_error" in found:
        inventory.warnings.append(f"HIP does not load, so the GPUs were not tried: {found['load_error']}")
    elif not found.get("devices"):
        raise _hip_failed(found.get("error", "It lists no GPU."), f"The library is {library}.", inventory)
    else:
        listed = inventory.devices if len(inventory.devices) == len(found["devices"]) else []
        inventory.devices = [_checked(index, gpu, listed) for index, gpu in enumerate(found["devices"])]


def _checked(index: int, gpu: dict[str, Any], listed: list[Device]) -> Device:
    device = listed[index] if listed else Device(index, "AMD GPU", name_is_known=False)
    if gpu["name"]:
        device.name, device.name_is_known = gpu["name"], True
    device.memory, device.free_memory = gpu["total"] >> 20, gpu["free"] >> 20
    device.details["memory-test-passed"] = True
    return device


def _hip_failed(symptom: str, library: str, inventory: Inventory) -> Failure:
    if "OutOfMemory" in symptom:
        return evidence.busy("A GPU is out of memory", inventory.devices[0].holders, symptom)
    if "NoDevice" in symptom:
        remedy = "install a ROCm that supports this GPU and driver. One unsupported card can stop them all."
        problem = "The kernel has the GPU, but HIP does not accept it"
        return Failure("driver-mismatch", problem, [symptom, library], fix_in="runner", remedy=remedy)
    remedy = "look for amdgpu lines in the kernel log, and reset the GPU or reboot."
    return Failure("device-unhealthy", "A GPU failed HIP's check", [symptom, library], fix_in="runner", remedy=remedy)
