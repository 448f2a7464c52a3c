"""The parts of Level Zero's interface that the probe uses."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from accel_actions.probes.devices import CallFailed

_OUT_OF_MEMORY = (0x70000002, 0x70000003)


class Uuid(ctypes.Structure):
    _fields_ = (("id", c_uint8 * 16),)


def _structure(stype: int, **members: Any) -> Any:
    """Every structure starts with its type's number and a pointer to an extension."""

    class Structure(ctypes.Structure):
        _fields_ = (("stype", c_uint32), ("pNext", c_void_p), *members.items())

        def __init__(self, **values: int) -> None:
            super().__init__(stype, **values)

    return Structure


DriverProperties = _structure(0x1, uuid=Uuid, driverVersion=c_uint32)
DeviceProperties = _structure(
    0x3,
    type=c_uint32,
    vendorId=c_uint32,
    deviceId=c_uint32,
    flags=c_uint32,
    unread=c_uint64 * 8,
    uuid=Uuid,
    name=c_char * 256,
)
QueueGroupProperties = _structure(0x6, flags=c_uint32, maxPatternSize=c_size_t, numQueues=c_uint32)
MemoryProperties = _structure(0x7, unread=c_uint32 * 3, totalSize=c_uint64, name=c_char * 256)
ContextDescription = _structure(0xD, flags=c_uint32)
QueueDescription = _structure(0xE, ordinal=c_uint32, index=c_uint32, flags=c_uint32, mode=c_uint32, priority=c_uint32)
AllocationDescription = _structure(0x15, flags=c_uint32, ordinal=c_uint32)
MemoryState = _structure(0x1E, health=c_uint32, free=c_uint64, size=c_uint64)


class LevelZero:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._library, function)(*arguments):
            raise CallFailed(function, code, f"({code:#x}{', out of memory' * (code in _OUT_OF_MEMORY)})")

    def create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(function, *arguments, byref(handle))
        return handle

    def properties(self, kind: Any, function: str, handle: c_void_p) -> Any:
        answer = kind()
        self.call(function, handle, byref(answer))
        return answer

    def array(self, blank: Any, function: str, *arguments: object) -> list[Any]:
        """Asks for the count, and then has that many copies of `blank` filled in."""
        count = c_uint32()
        self.call(function, *arguments, byref(count), None)
        answer = (type(blank) * count.value)(*[blank] * count.value)
        self.call(function, *arguments, byref(count), answer)
        return list(answer[: count.value])

    def handles(self, function: str, *arguments: object) -> list[c_void_p]:
        return [c_void_p(address) for address in self.array(c_void_p(), function, *arguments)]
