"""Where a vendor's listing is not final, a framework's computation overrules or confirms it."""

from __future__ import annotations

from accel_actions.accelerators.inventory import Device, Inventory, Weight
from accel_actions.errors import Failure
from accel_actions.verification.framework_check import Proof


def confirmed(doubt: Failure, failure: Failure) -> Failure:
    """The listing and the framework both found fault. The one nearer to the hardware is usually the cause."""
    if failure.cause in ("simulator", "device-busy", "device-unhealthy"):
        return failure
    doubt.evidence += [f"{failure.problem} ({failure.cause}).", *failure.evidence]
    return doubt


def correct(inventory: Inventory, proof: Proof, noun: str) -> None:
    for fault in inventory.all_faults:
        if fault.weight is Weight.DOUBT:
            fault.weight, fault.remedy = Weight.WARNING, ""
            fault.evidence = [f"That is by the driver's own check; {proof.framework} computed all the same."]
    listed, count = inventory.devices, len(proof.devices)
    if not listed or (proof.sees_every_device and not 0 <= count - len(listed) <= inventory.passed_over):
        if listed:
            inventory.warnings.append(f"{len(listed)} {noun}s are listed, but {proof.framework} sees {count}.")
            inventory.notes.append(inventory.warnings[-1])
        inventory.faults = inventory.all_faults
        inventory.devices = [_one_of(listed, index, count, noun) for index in range(count)]
    for device, name in zip(inventory.devices, proof.names):
        if name and not device.name_is_known:
            device.name, device.name_is_known = name, True


def _one_of(listed: list[Device], index: int, count: int, noun: str) -> Device:
    """Which of the listed devices it is, or is a part of, cannot be told. If it is a whole one, assume the fullest."""
    if len({(device.name, device.architecture) for device in listed}) != 1:
        return Device(index, f"unknown {noun}", name_is_known=False)
    alike = min(listed, key=lambda device: device.free_memory or 0)
    memory = (alike.memory, alike.free_memory) if count < len(listed) else (None, None)
    return Device(index, alike.name, *memory, alike.architecture, name_is_known=alike.name_is_known)
