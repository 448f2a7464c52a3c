"""The memory test through a runtime library that mirrors CUDA's. A vendor's probe says how its own differs."""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from ctypes import byref, c_char, c_char_p, c_int, c_size_t, c_void_p

from accel_actions import probes
from accel_actions.probes.devices import TEST_BYTES, CallFailed, holds_what_is_written, test_each
from accel_actions.probes.findings import DeviceTest

DEVICE_TO_HOST = 2
SIZE = c_size_t(TEST_BYTES)


class Runtime:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def main(self) -> None:
        """The argument is the library's file."""
        try:
            self.library = ctypes.CDLL(sys.argv[1])
            self.start()
            count = c_int()
            self.call("GetDeviceCount", byref(count))
        except OSError as error:
            probes.finish(load_error=str(error))
        except CallFailed as failed:
            probes.finish(error=failed.error)
        probes.send(count=count.value)
        test_each(count.value, self.test)
        probes.finish()

    def test(self, index: int, found: DeviceTest) -> bool:
        self.call("SetDevice", index)
        with suppress(CallFailed, AttributeError):  # these only add to the report
            found["free"], found["total"] = self.memory_sizes()
            found["name"] = self.name(index)
        memory, copy = c_void_p(), (c_char * TEST_BYTES)()
        self.allocate(memory)

        def fill_and_read(value: int) -> bytes:
            self.fill(memory, value)
            self.read(copy, memory)
            return copy.raw

        return holds_what_is_written(fill_and_read)

    def call(self, function: str, *arguments: object) -> None:
        if code := getattr(self.library, self.prefix + function)(*arguments):
            raise CallFailed(self.prefix + function, code, self.error_name(code))

    def error_name(self, code: int) -> str:
        for name in ("GetErrorName", "GetErrorString"):
            if function := getattr(self.library, self.prefix + name, None):
                function.restype = c_char_p
                return (function(code) or b"").decode(errors="replace")
        return ""

    def start(self) -> None:
        """Most start by themselves."""

    def name(self, index: int) -> str:
        """Empty leaves the listing's name."""
        return ""

    def memory_sizes(self) -> tuple[int, int]:
        free, total = c_size_t(), c_size_t()
        self.call("MemGetInfo", byref(free), byref(total))
        return free.value, total.value

    def allocate(self, memory: c_void_p) -> None:
        self.call("Malloc", byref(memory), SIZE)

    def fill(self, memory: c_void_p, value: int) -> None:
        self.call("Memset", memory, value, SIZE)
        self.call("DeviceSynchronize")

    def read(self, copy: ctypes.Array[c_char], memory: c_void_p) -> None:
        self.call("Memcpy", copy, memory, SIZE, DEVICE_TO_HOST)
