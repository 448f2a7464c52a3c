"""Launches a small kernel on every visible NVIDIA GPU through the driver API. `--version` only asks the version."""

from __future__ import annotations

import ctypes
import os
import sys
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from accel_actions import probes
from accel_actions.probes import nvml

THREADS = 64
# Thread i stores i * seed + 7. The driver compiles PTX for an old target on any newer GPU.
PTX = """
.version 6.0
.target sm_%d
.address_size 64
.visible .entry check(.param .u64 output, .param .u32 seed)
{
    .reg .u32 index, factor, value;
    .reg .u64 address, offset;
    ld.param.u64 address, [output];
    ld.param.u32 factor, [seed];
    cvta.to.global.u64 address, address;
    mov.u32 index, %%tid.x;
    mad.lo.u32 value, index, factor, 7;
    mul.wide.u32 offset, index, 4;
    add.u64 address, address, offset;
    st.global.u32 [address], value;
    ret;
}
"""
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class DriverError(Exception):
    """Its argument is the finding to send."""


class Driver:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, function: str, *arguments: object) -> None:
        code = getattr(self.library, function)(*arguments)
        if code:
            name = c_char_p()
            self.library.cuGetErrorName(code, byref(name))
            raise DriverError({"call": function, "code": code, "name": (name.value or b"").decode()})

    def get(self, kind: Any, function: str, *arguments: object) -> Any:
        """Calls a function that writes its answer to its first argument."""
        answer = kind()
        self.call(function, byref(answer), *arguments)
        return answer


def describe(driver: Driver, device: c_int) -> dict[str, Any]:
    # Only the second version tells a MIG instance from its GPU.
    get_uuid = "cuDeviceGetUuid_v2" if hasattr(driver.library, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
    attributes = (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
    return {
        "name": driver.get(ctypes.c_char * 256, "cuDeviceGetName", 256, device).value.decode(errors="replace"),
        "uuid": str(uuid.UUID(bytes=driver.get(ctypes.c_char * 16, get_uuid, device).raw)),
        "capability": [driver.get(c_int, "cuDeviceGetAttribute", which, device).value for which in attributes],
        "total": driver.get(c_size_t, "cuDeviceTotalMem_v2", device).value,
    }


def free_memory(driver: Driver) -> int:
    free: int = driver.get(c_size_t, "cuMemGetInfo_v2", byref(c_size_t())).value
    return free


def kernel_is_right(driver: Driver, capability_major: int) -> bool:
    ptx = PTX % (50 if capability_major >= 5 else 30)
    module = driver.get(c_void_p, "cuModuleLoadData", ptx.encode())
    kernel = driver.get(c_void_p, "cuModuleGetFunction", module, b"check")
    size = c_size_t(4 * THREADS)
    output = driver.get(c_uint64, "cuMemAlloc_v2", size)
    seed = c_uint(int.from_bytes(os.urandom(3), "big") + 1)  # so that memory left by an earlier check cannot pass
    parameters = (c_void_p * 2)(ctypes.addressof(output), ctypes.addressof(seed))
    driver.call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    driver.call("cuCtxSynchronize")
    values = driver.get(c_uint * THREADS, "cuMemcpyDtoH_v2", output, size)
    return list(values) == [index * seed.value + 7 for index in range(THREADS)]


def check(driver: Driver, index: int, management: Future[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        device = driver.get(c_int, "cuDeviceGet", index)
        found.update(describe(driver, device))
        if "error" not in management.result():
            found.update(nvml.describe_device(found["uuid"]))  # before our own context takes memory
        driver.call("cuCtxSetCurrent", driver.get(c_void_p, "cuDevicePrimaryCtxRetain", device))
        if "free" not in found:
            found["free"] = free_memory(driver)
        found["kernel_is_right"] = kernel_is_right(driver, found["capability"][0])
    except DriverError as error:
        found["error"] = error.args[0]
    return found


def loaded_file(library: str) -> str:
    with suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
        return next((line[line.index("/") :].strip() for line in maps if f"/{library}" in line), "")
    return ""


def check_all(pool: ThreadPoolExecutor, management: Future[dict[str, Any]]) -> dict[str, Any]:
    try:
        driver = Driver()
    except OSError as error:
        return {"load_error": str(error)}
    probes.send(library=loaded_file("libcuda.so"))
    try:
        driver.call("cuInit", 0)
        probes.send(cuda_version=driver.get(c_int, "cuDriverGetVersion").value)
        indices = range(driver.get(c_int, "cuDeviceGetCount").value)
    except DriverError as error:
        return {"error": error.args[0]}
    return {"devices": list(pool.map(lambda index: check(driver, index, management), indices))}


def main() -> None:
    if "--version" in sys.argv:
        with suppress(OSError, DriverError):
            probes.send(cuda_version=Driver().get(c_int, "cuDriverGetVersion").value)
        probes.finish()
    pool = ThreadPoolExecutor(max_workers=64)
    management = pool.submit(nvml.start)
    findings = check_all(pool, management)
    probes.finish(**findings, nvml={**management.result(), "library": loaded_file("libnvidia-ml.so")})


if __name__ == "__main__":
    main()
