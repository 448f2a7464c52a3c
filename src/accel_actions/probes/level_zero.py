"""Lists Intel GPUs through Level Zero, which applies its own mask and tile settings. Arguments: loaders to try."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from accel_actions import probes

_GPU_ONLY = _TYPE_GPU = _INTEGRATED = 1
_SUBDEVICE = 2


class DriverProperties(ctypes.Structure):
    STYPE = 1
    _fields_ = (("stype", c_uint32), ("pNext", c_void_p), ("uuid", c_uint8 * 16), ("driverVersion", c_uint32))


class DeviceProperties(ctypes.Structure):
    STYPE = 3
    _fields_ = (
        ("stype", c_uint32),
        ("pNext", c_void_p),
        ("type", c_uint32),
        ("vendorId", c_uint32),
        ("deviceId", c_uint32),
        ("flags", c_uint32),
        ("_unread", c_uint64 * 8),
        ("uuid", c_uint8 * 16),
        ("name", c_char * 256),
    )


class MemoryProperties(ctypes.Structure):
    STYPE = 7
    _fields_ = (
        ("stype", c_uint32),
        ("pNext", c_void_p),
        ("_unread", c_uint32 * 3),
        ("totalSize", c_uint64),
        ("name", c_char * 256),
    )


class LevelZeroError(Exception):
    """Its argument is the finding to send."""


class LevelZero:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._library, function)(*arguments):
            raise LevelZeroError({"call": function, "code": code})

    def properties(self, kind: Any, function: str, handle: c_void_p) -> Any:
        answer = kind(kind.STYPE)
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


def gpus(api: LevelZero, driver: c_void_p) -> list[dict[str, Any]]:
    version = api.properties(DriverProperties, "zeDriverGetProperties", driver).driverVersion
    found = []
    for device in api.handles("zeDeviceGet", driver):
        properties = api.properties(DeviceProperties, "zeDeviceGetProperties", device)
        if properties.type != _TYPE_GPU:
            continue
        banks = api.array(MemoryProperties(MemoryProperties.STYPE), "zeDeviceGetMemoryProperties", device)
        found.append(
            {
                "name": properties.name.decode(errors="replace"),
                "device_id": properties.deviceId,
                "integrated": bool(properties.flags & _INTEGRATED),
                "tile": bool(properties.flags & _SUBDEVICE),
                "memory": sum(bank.totalSize for bank in banks),
                "driver": f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}",
            }
        )
    return found


def main() -> None:
    errors = []
    for loader in sys.argv[1:]:
        try:
            api = LevelZero(ctypes.CDLL(loader))
            api.call("zeInit", _GPU_ONLY)
            probes.finish(devices=[gpu for driver in api.handles("zeDriverGet") for gpu in gpus(api, driver)])
        except OSError as error:
            errors.append(str(error))
        except LevelZeroError as error:
            probes.finish(error=error.args[0])
    probes.finish(load_error="\n".join(errors))


if __name__ == "__main__":
    main()
