"""The MetaX GPUs that the job can see: mx-smi's list, then the runtime's test of each."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from accel_actions.accelerators import faults, masks, probing, runtime
from accel_actions.accelerators.base import Devices, Presence
from accel_actions.accelerators.inventory import Device, Fault, Inventory, Weight
from accel_actions.accelerators.maca import mx_smi, sdk
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline

_METAX = 0x9999
_NODE = "/dev/mxcd"
_MASKS = ("MACA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_CONTAINER_OPTIONS = f"--device {_NODE} --device /dev/dri --group-add video"


class MacaDevices(Devices):
    def presence(self, job: Job) -> Presence:
        if host.path(_NODE).exists():
            return Presence.EXPOSED
        return Presence.ON_THE_BUS if host.pci_devices(_METAX) else Presence.ABSENT

    def inventory(self, job: Job, deadline: Deadline, *, compute: bool) -> Inventory:
        cards = host.pci_devices(_METAX)
        if not host.path(_NODE).exists():
            return Inventory(faults=[faults.without_node("MetaX GPU", cards, _NODE, _CONTAINER_OPTIONS)])
        if fault := faults.forbidden_node([host.path(_NODE)]):
            return Inventory(faults=[fault])
        inventory = _listed(job, deadline, len(cards))
        inventory.mask_variable = _MASKS[0]
        inventory.notes = [*faults.variables_set(job, *_MASKS), f"MetaX devices on the PCI bus: {len(cards)}."]
        mask = next((name for name in _MASKS if name in job.variables), None)
        if mask and inventory.devices:
            _apply_mask(inventory, job, mask)
        if compute and inventory.devices:
            runtime.test_memory(inventory, __file__, sdk.runtime(job), job, deadline)
        if not (mask or host.in_container()):
            driven = [card for card in cards if card.link("driver") not in ("", "vfio-pci")]
            inventory.faults += faults.fewer_than_exposed("GPU", len(inventory.devices), len(driven))
        return inventory

    def masking(self, inventory: Inventory, chosen: Sequence[Device], job: Job) -> dict[str, str]:
        """Which of the two variables wins is not documented, so where the job has both they stay alike."""
        entries = ",".join(device.mask for device in chosen)
        return {name: entries for name in _MASKS if name == inventory.mask_variable or name in job.variables}


def _listed(job: Job, deadline: Deadline, on_the_bus: int) -> Inventory:
    installed = [*host.glob("/opt/mxdriver/bin/mx-smi"), *host.glob("/opt/maca/bin/mx-smi")]
    tool = job.which("mx-smi") or next(map(str, installed), None)
    unnamed = [Device(index, "MetaX GPU", name_is_known=False) for index in range(on_the_bus)]
    if not tool:
        remedy = "install MetaX's driver tools, or mount /opt/mxdriver into the container."
        return Inventory(unnamed, faults=[Fault("driver-missing", "mx-smi is missing", (), remedy, Weight.DOUBT)])
    table = probing.run_tool([tool], job, deadline)
    listed = mx_smi.read_list(probing.run_tool([tool, "-L"], job, deadline).stdout)
    tabled = {device.id: device for device in mx_smi.read_table(table.stdout)}
    for device in listed:  # the list also has the GPUs that share a board, and so a row of the table
        row = tabled.setdefault(device.id, device)
        row.details = {**device.details, "available": row.details["available"] and device.details["available"]}
    if tabled:
        devices = [_identified(tabled[number]) for number in sorted(tabled)]
        return Inventory(devices, mx_smi.read_driver_version(table.stdout))
    evidence = [f"It {table.ending}.", table.tail()]
    remedy = "check the kernel log, and that mx-smi belongs to the loaded driver."
    return Inventory(unnamed, faults=[Fault("no-device", "mx-smi lists no GPU", evidence, remedy, Weight.DOUBT)])


def _identified(device: Device) -> Device:
    device.identity = str(device.details["address"]).lower()
    device.mask = str(device.details.get("uuid") or device.id)
    if not device.details["available"]:
        problem = f"mx-smi says that the GPU at {device.identity} is not available"
        remedy = "look in the kernel log, and reset the GPU or reboot."
        device.faults.append(Fault("device-unhealthy", problem, (), remedy, Weight.DOUBT))
    return device


def _apply_mask(inventory: Inventory, job: Job, name: str) -> None:
    devices = inventory.devices
    chosen = masks.select(devices, job.get(name), [device.mask for device in devices])
    if chosen is None:  # such as a socket, whose GPUs are not known
        inventory.warnings.append(f"{name}={job.get(name)} was not applied to the listing.")
        chosen = [replace(device, free_memory=None, identity="", mask="") for device in devices]
    if not chosen:
        inventory.faults.append(faults.doubtful(faults.hidden("GPU", job, name)))
    inventory.devices = [replace(device, id=index) for index, device in enumerate(chosen)]
