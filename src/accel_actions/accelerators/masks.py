"""Variables that choose among a machine's devices."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Sequence, TypeVar

from accel_actions.accelerators.inventory import Device, Fault, Inventory, Weight

T = TypeVar("T")


def select(devices: Sequence[T], mask: str, ids: Sequence[str] = ()) -> list[T] | None:
    """By index, or by one of `ids`. None when an entry is in some other form, which only the vendor can read.

    An index out of range hides itself and all that follow.
    """
    by_name = {name.lower(): index for index, name in enumerate(ids)}
    chosen = []
    for entry in filter(None, (part.strip().lower() for part in mask.split(","))):
        if entry not in by_name and not re.fullmatch(r"-?[0-9]{1,9}", entry):
            return None
        index = by_name[entry] if entry in by_name else int(entry)
        if not 0 <= index < len(devices):
            break
        chosen.append(index)
    return [devices[index] for index in dict.fromkeys(chosen)]


def narrow(inventory: Inventory, chosen: Sequence[Device], hidden: Fault) -> None:
    """Leaves the chosen devices, numbered as the job counts. `hidden` is the doubt if that is none."""
    inventory.devices = [replace(device, id=index) for index, device in enumerate(chosen)]
    inventory.expected = len(chosen)
    if not chosen:
        inventory.faults.append(replace(hidden, weight=Weight.DOUBT))
