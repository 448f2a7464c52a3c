"""Where a vendor's listing is not final, a framework's computation overrules or confirms it."""

from __future__ import annotations

from dataclasses import replace

from accel_actions.accelerators.base import Device, Inventory
from accel_actions.errors import Failure
from accel_actions.verification.framework_check import Proof


def confirmed(doubt: Failure, failure: Failure) -> Failure:
    """The listing and the framework both found fault. The one nearer to the hardware is usually the cause."""
    if failure.cause in ("simulator", "device-busy"):
        return failure
    evidence = [*doubt.evidence, f"{failure.problem} ({failure.cause}).", *failure.evidence]
    return Failure(doubt.cause, doubt.problem, evidence, fix_in=doubt.fix_in, remedy=doubt.remedy)


def correct(inventory: Inventory, proof: Proof, noun: str) -> None:
    if inventory.doubt:
        inventory.warnings.append(f"{inventory.doubt.problem}, by the listing; but {proof.framework} computed.")
        inventory.doubt = None
    listed, count = inventory.devices, len(proof.devices)
    if not listed or (proof.sees_every_device and not 0 <= count - len(listed) <= inventory.passed_over):
        if listed:
            inventory.warnings.append(f"{len(listed)} {noun}s are listed, but {proof.framework} sees {count}.")
            inventory.notes.append(inventory.warnings[-1])
        inventory.devices = [_one_of(listed, index, noun) for index in range(count)]
    for device, name in zip(inventory.devices, proof.names):
        if name and not device.name_is_known:
            device.name, device.name_is_known = name, True


def _one_of(listed: list[Device], index: int, noun: str) -> Device:
    """Which of the listed devices it is, or is a part of, cannot be told."""
    if len({(device.name, device.architecture) for device in listed}) == 1:
        return replace(listed[0], id=index, memory=None, free_memory=None, holders=[], details={})
    return Device(index, f"unknown {noun}", name_is_known=False)
