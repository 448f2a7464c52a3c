"""The MetaX GPUs that the job can see."""

from __future__ import annotations

from dataclasses import replace

from accel_actions.accelerators import evidence, masks
from accel_actions.accelerators.base import Device, Inventory, Presence
from accel_actions.accelerators.maca import mx_smi
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline

_METAX = 0x9999
_NODE = "/dev/mxcd"
_MASKS = ("MACA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def presence() -> Presence:
    if host.path(_NODE).exists():
        return Presence.EXPOSED
    return Presence.ON_THE_BUS if host.pci_devices(_METAX) else Presence.ABSENT


def inventory(job: Job, deadline: Deadline) -> Inventory:
    cards = host.pci_devices(_METAX)
    if not host.path(_NODE).exists():
        return evidence.without_node("MetaX GPU", cards, _NODE, f"--device {_NODE} --device /dev/dri --group-add video")
    if failure := evidence.forbidden_node([host.path(_NODE)]):
        raise failure
    inventory = _listed(job, deadline, len(cards))
    inventory.notes = [*evidence.variables_set(job, *_MASKS), f"MetaX devices on the PCI bus: {len(cards)}."]
    if inventory.devices:
        _apply_mask(inventory, job)
    broken = [device for device in inventory.devices if device.details.get("available") is False]
    if broken:
        inventory.doubt = Failure(
            "device-unhealthy",
            "mx-smi says that a GPU is not available",
            [f"GPU {device.id} is at {device.details['address']}." for device in broken],
            fix_in="runner",
            remedy="look in the kernel log, and reset the GPU or reboot.",
        )
    return inventory


def _listed(job: Job, deadline: Deadline, on_the_bus: int) -> Inventory:
    installed = [*host.glob("/opt/mxdriver/bin/mx-smi"), *host.glob("/opt/maca/bin/mx-smi")]
    tool = job.which("mx-smi") or next(map(str, installed), None)
    unnamed = [Device(index, "MetaX GPU", name_is_known=False) for index in range(on_the_bus)]
    if not tool:
        remedy = "install MetaX's driver tools, or mount /opt/mxdriver into the container."
        return Inventory(unnamed, doubt=Failure("driver-missing", "mx-smi is missing", fix_in="runner", remedy=remedy))
    table = evidence.run_tool([tool], job, deadline)
    listed = mx_smi.read_list(evidence.run_tool([tool, "-L"], job, deadline).stdout)
    tabled = {device.id: device for device in mx_smi.read_table(table.stdout)}
    for device in listed:  # the list also has the GPUs that share a board, and so a row of the table
        row = tabled.setdefault(device.id, device)
        row.details = {**device.details, "available": row.details["available"] and device.details["available"]}
    if tabled:
        return Inventory([tabled[number] for number in sorted(tabled)], mx_smi.read_driver_version(table.stdout))
    remedy = "check the kernel log, and that mx-smi belongs to the loaded driver."
    facts = [f"It {table.ending}.", table.tail()]
    return Inventory(unnamed, doubt=Failure("no-device", "mx-smi lists no GPU", facts, fix_in="runner", remedy=remedy))


def _apply_mask(inventory: Inventory, job: Job) -> None:
    name = next((name for name in _MASKS if name in job.variables), None)
    if not name:
        return
    devices = inventory.devices
    chosen = masks.select(devices, job.get(name), [device.details.get("uuid", "") for device in devices])
    if chosen is None:  # such as a socket, whose GPUs are not known
        inventory.warnings.append(f"{name}={job.get(name)} was not applied to the listing.")
        chosen = [replace(device, free_memory=None) for device in devices]
    if not chosen:
        inventory.doubt = evidence.hidden("GPU", evidence.variables_set(job, name))
    inventory.devices = [replace(device, id=index) for index, device in enumerate(chosen)]
