"""Lists the chips through the driver's management library, which takes none of them."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from ctypes import byref, c_char, c_int, c_uint, c_uint64
from typing import Any, Iterator, TypedDict

from accel_actions import probes
from accel_actions.probes.devices import CallFailed
from accel_actions.probes.findings import CallError

_MOST_CARDS, _MOST_HOLDERS = 64, 1024
_SPARE = ("spare", c_char * 256)  # newer drivers have lengthened some structures


class NpuChip(TypedDict, total=False):
    card: int
    chip: int
    logical_id: int
    physical_id: int
    name: str
    health: int
    memory: int  # MiB
    free: int
    holders: list[tuple[int, int]]  # each pid, with its bytes


class DcmiFindings(TypedDict, total=False):
    load_error: str
    error: CallError
    chips: list[NpuChip]


class ChipInfo(ctypes.Structure):
    _fields_ = (("type", c_char * 32), ("name", c_char * 32), _SPARE)


class Hbm(ctypes.Structure):
    _fields_ = (("size", c_uint64), ("frequency", c_uint), ("used", c_uint64), _SPARE)


class Ddr(ctypes.Structure):
    _fields_ = (("size", c_uint64), ("available", c_uint64), _SPARE)


class Holder(ctypes.Structure):
    _fields_ = (("pid", c_int), ("size", c_uint64))


class Dcmi:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libdcmi.so")

    def call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._library, f"dcmi_{function}")(*arguments):
            raise CallFailed(f"dcmi_{function}", code)

    def ask(self, kind: Any, function: str, *arguments: object) -> Any:
        """For a function that writes its answer to its last argument. None if this driver or chip has no answer."""
        answer = kind()
        with suppress(CallFailed, AttributeError):
            self.call(function, *arguments, byref(answer))
            return answer
        return None

    def chips(self) -> Iterator[NpuChip]:
        """The management chip of a card is numbered apart from those that compute."""
        count, cards, chips = c_int(), (c_int * _MOST_CARDS)(), c_int()
        self.call("init")
        self.call("get_card_list", byref(count), cards, _MOST_CARDS)
        for card in cards[: count.value]:
            self.call("get_device_id_in_card", card, byref(chips), byref(c_int()), byref(c_int()))
            for chip in range(chips.value):
                logical_id = c_int()
                with suppress(CallFailed):  # a chip that this container was not given
                    self.call("get_device_logic_id", byref(logical_id), card, chip)
                    yield self.describe(card, chip, logical_id.value)

    def describe(self, card: int, chip: int, logical_id: int) -> NpuChip:
        found = NpuChip(card=card, chip=chip, logical_id=logical_id)
        if (physical_id := self.ask(c_uint, "get_device_phyid_from_logicid", logical_id)) is not None:
            found["physical_id"] = physical_id.value
        if info := self.ask(ChipInfo, "get_device_chip_info", card, chip):
            found["name"] = info.name.decode(errors="replace")
        if health := self.ask(c_uint, "get_device_health", card, chip):
            found["health"] = health.value
        if (hbm := self.ask(Hbm, "get_device_hbm_info", card, chip)) and hbm.size:
            found["memory"], found["free"] = hbm.size, hbm.size - hbm.used
        elif memory := self.ask(Ddr, "get_device_memory_info_v3", card, chip):
            found["memory"], found["free"] = memory.size, memory.available
        holders = (Holder * _MOST_HOLDERS)()
        if count := self.ask(c_int, "get_device_resource_info", card, chip, holders):
            found["holders"] = [(holder.pid, holder.size) for holder in holders[: count.value]]
        return found


def main() -> None:
    try:
        probes.finish(chips=list(Dcmi().chips()))
    except OSError as error:
        probes.finish(load_error=str(error))
    except CallFailed as failed:
        probes.finish(error=failed.error)
