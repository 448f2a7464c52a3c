"""Lists the chips; or, given the file of CANN's runtime, tests the memory of each."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char, c_size_t, c_void_p

from accel_actions.probes.devices import CallFailed
from accel_actions.probes.runtime import DEVICE_TO_HOST, SIZE, Runtime

from . import dcmi

_HBM = 1  # on a chip that has none, the runtime answers for its ordinary memory
_HUGE_PAGES_FIRST = 0
_OUT_OF_MEMORY = (207001, 207018)


class Acl(Runtime):
    """Its calls take the room at the destination as well as the size."""

    def start(self) -> None:
        if code := self.library.aclInit(None):
            raise CallFailed("aclInit", code)

    def error_name(self, code: int) -> str:
        return "out of memory" if code in _OUT_OF_MEMORY else ""

    def memory_sizes(self) -> tuple[int, int]:
        free, total = c_size_t(), c_size_t()
        self.call("GetMemInfo", _HBM, byref(free), byref(total))
        return free.value, total.value

    def allocate(self, memory: c_void_p) -> None:
        self.call("Malloc", byref(memory), SIZE, _HUGE_PAGES_FIRST)

    def fill(self, memory: c_void_p, value: int) -> None:
        self.call("Memset", memory, SIZE, value, SIZE)

    def read(self, copy: ctypes.Array[c_char], memory: c_void_p) -> None:
        self.call("Memcpy", copy, SIZE, memory, SIZE, DEVICE_TO_HOST)


if __name__ == "__main__":
    if sys.argv[1:]:
        Acl("aclrt").main()
    else:
        dcmi.main()
