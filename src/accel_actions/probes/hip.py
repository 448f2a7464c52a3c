"""Has every visible AMD GPU fill some memory through HIP, and reads it back. Argument: the runtime library."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import byref, c_char, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from accel_actions import probes

_WORDS = 1024


class HipError(Exception):
    """Its argument is the finding to send."""


def call(hip: ctypes.CDLL, function: str, *arguments: object) -> None:
    if code := getattr(hip, function)(*arguments):
        hip.hipGetErrorName.restype = c_char_p
        raise HipError(f"{function} returned {code} {(hip.hipGetErrorName(code) or b'').decode()}.")


def check(hip: ctypes.CDLL, index: int) -> dict[str, Any]:
    name, free, total = (c_char * 256)(), c_size_t(), c_size_t()
    call(hip, "hipSetDevice", index)
    call(hip, "hipDeviceGetName", name, len(name), index)
    call(hip, "hipMemGetInfo", byref(free), byref(total))
    memory, words = c_void_p(), (c_int * _WORDS)()
    size, seed = c_size_t(ctypes.sizeof(words)), int.from_bytes(os.urandom(3), "big") + 1
    call(hip, "hipMalloc", byref(memory), size)
    call(hip, "hipMemsetD32", memory, seed, c_size_t(_WORDS))
    call(hip, "hipDeviceSynchronize")
    call(hip, "hipMemcpyDtoH", words, memory, size)
    if set(words) != {seed}:
        raise HipError(f"GPU {index} did not give back what was written to its memory.")
    return {"name": name.value.decode(errors="replace"), "free": free.value, "total": total.value}


def main() -> None:
    try:
        hip = ctypes.CDLL(sys.argv[1])
        count = c_int()
        call(hip, "hipGetDeviceCount", byref(count))
        probes.finish(devices=[check(hip, index) for index in range(count.value)])
    except OSError as error:
        probes.finish(load_error=str(error))
    except HipError as error:
        probes.finish(error=error.args[0])


if __name__ == "__main__":
    main()
