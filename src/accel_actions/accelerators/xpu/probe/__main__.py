"""Lists Intel GPUs through Level Zero, which applies its own mask and tile settings.

Arguments: `list`, or `compute` to test the memory of each as well; SYCL's selector; then the loaders to try.
"""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from ctypes import byref, c_char, c_size_t, c_uint8, c_uint32, c_void_p
from typing import Iterator, NamedTuple

from accel_actions import probes
from accel_actions.probes.devices import TEST_BYTES, CallFailed, holds_what_is_written, test_each

from . import api
from .findings import IntelGpu
from .selector import selected

_GPU_ONLY = _TYPE_GPU = _INTEGRATED = _COMPUTES = _SYNCHRONOUS = 1
_SUBDEVICE = 2


class Found(NamedTuple):
    driver: c_void_p
    device: c_void_p
    gpu: IntelGpu


def gpus(ze: api.LevelZero, driver: c_void_p) -> Iterator[Found]:
    version = ze.properties(api.DriverProperties, "zeDriverGetProperties", driver).driverVersion
    for device in ze.handles("zeDeviceGet", driver):
        properties = ze.properties(api.DeviceProperties, "zeDeviceGetProperties", device)
        if properties.type == _TYPE_GPU:
            banks = ze.array(api.MemoryProperties(), "zeDeviceGetMemoryProperties", device)
            gpu = IntelGpu(
                name=properties.name.decode(errors="replace"),
                uuid=bytes(properties.uuid).hex(),
                device_id=properties.deviceId,
                integrated=bool(properties.flags & _INTEGRATED),
                tile=bool(properties.flags & _SUBDEVICE),
                memory=sum(bank.totalSize for bank in banks),
                driver=f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}",
            )
            yield Found(driver, device, gpu)


def memory_is_right(ze: api.LevelZero, driver: c_void_p, device: c_void_p) -> bool:
    """On a queue that computes, where a fill is a kernel. Any other would test only the copy engine."""
    groups = ze.array(api.QueueGroupProperties(), "zeDeviceGetCommandQueueGroupProperties", device)
    ordinal = next((place for place, group in enumerate(groups) if group.flags & _COMPUTES), 0)
    size, copy = c_size_t(TEST_BYTES), (c_char * TEST_BYTES)()
    context = ze.create("zeContextCreate", driver, byref(api.ContextDescription()))
    queue = api.QueueDescription(ordinal=ordinal, mode=_SYNCHRONOUS)
    commands = ze.create("zeCommandListCreateImmediate", context, device, byref(queue))
    memory = ze.create("zeMemAllocDevice", context, byref(api.AllocationDescription()), size, c_size_t(64), device)

    def fill_and_read(value: int) -> bytes:
        pattern = (c_uint8 * 4)(*[value] * 4)
        ze.call("zeCommandListAppendMemoryFill", commands, memory, pattern, c_size_t(4), size, None, 0, None)
        ze.call("zeCommandListAppendMemoryCopy", commands, copy, memory, size, None, 0, None)
        return copy.raw

    return holds_what_is_written(fill_and_read)


def free_memory(ze: api.LevelZero, found: Found) -> int | None:
    """From Sysman, which takes the device's own handle on older cards and has to be started on newer ones."""
    for is_older in (True, False):
        with suppress(CallFailed, AttributeError):
            device = found.device if is_older else sysman_device(ze, found.gpu["uuid"])
            modules = ze.handles("zesDeviceEnumMemoryModules", device)
            states = [ze.properties(api.MemoryState, "zesMemoryGetState", module) for module in modules]
            # A tile may be given the modules of its whole card, which say nothing about its own.
            if states and sum(state.size for state in states) < 1.5 * found.gpu["memory"]:
                return sum(state.free for state in states)
    return None


def sysman_device(ze: api.LevelZero, uuid: str) -> c_void_p:
    ze.call("zesInit", 0)
    device, wanted = c_void_p(), api.Uuid.from_buffer_copy(bytes.fromhex(uuid))
    for driver in ze.handles("zesDriverGet"):
        with suppress(CallFailed):
            ze.call("zesDriverGetDeviceByUuidExp", driver, wanted, byref(device), byref(c_uint8()), byref(c_uint32()))
            return device
    raise CallFailed("zesDriverGetDeviceByUuidExp", 1)


def check(ze: api.LevelZero, compute: bool, selector: str) -> None:
    ze.call("zeInit", _GPU_ONLY)
    found = [each for driver in ze.handles("zeDriverGet") for each in gpus(ze, driver)]
    probes.send(gpus=[each.gpu for each in found])
    if compute:  # Level Zero itself ignores the selector, but what that hides may be another job's
        chosen = [found[index] for index in selected(len(found), selector)]
        test_each(len(chosen), lambda index, _: memory_is_right(ze, chosen[index].driver, chosen[index].device))
    probes.finish(free=[free_memory(ze, each) for each in found])


def main() -> None:
    task, selector, *loaders = sys.argv[1:]
    errors = []
    for loader in loaders:
        try:
            check(api.LevelZero(ctypes.CDLL(loader)), task == "compute", selector)
        except OSError as error:
            errors.append(str(error))
        except CallFailed as failed:
            probes.finish(error=failed.error)
    probes.finish(load_error="\n".join(errors))


if __name__ == "__main__":
    main()
