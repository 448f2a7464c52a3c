"""The driver-level check: runs the probe and reads its findings."""

from __future__ import annotations

from typing import Any

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Device, Inventory
from accel_actions.accelerators.cuda import hardware
from accel_actions.causes import Cause
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted

_OUT_OF_MEMORY, _STUB, _UNAVAILABLE, _NO_DEVICE, _INVALID_DEVICE, _NO_JIT = 2, 34, 46, 100, 101, 221
_NOT_READY, _MISMATCH, _NO_FORWARD_COMPATIBILITY = 802, 803, 804
_NVML_MISMATCH, _NVML_UNKNOWN = 18, 999
_MASK = "CUDA_VISIBLE_DEVICES"
_FAULTS = {
    "uncorrected_ecc_errors": "Uncorrected ECC errors since the last reset: {}.",
    "row_remap_pending": "A memory row is waiting to be remapped.",
    "row_remap_failed": "Remapping a memory row has failed.",
    "page_retirement_pending": "A memory page is waiting to be retired.",
}
_RESET = "reset the GPU (nvidia-smi --gpu-reset) or reboot, and look for Xid lines in dmesg. If it recurs, replace it."
# Compile the kernel whatever the job says, leave no cache in HOME, and set up one work queue instead of eight.
_PROBE_VARIABLES = {"CUDA_DISABLE_PTX_JIT": "0", "CUDA_CACHE_DISABLE": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}


def cuda_version(job: Job) -> Numbers:
    return _version(evidence.run_driver_probe("cuda", "NVIDIA's driver", job, Deadline(30), "--version"))


def inventory(job: Job, deadline: Deadline) -> Inventory:
    found = evidence.run_driver_probe(
        "cuda", "The NVIDIA driver check", Job({**job.variables, **_PROBE_VARIABLES}), deadline
    )
    nvml = found["nvml"]
    if not found.get("devices"):
        raise _why_no_device(found, job)
    if nvml.get("error") == _NVML_MISMATCH:
        raise _mismatch(nvml["library"], "NVML refuses to start, so nvidia-smi and NCCL fail too.")
    devices = [_checked_device(index, gpu) for index, gpu in enumerate(found["devices"])]
    return Inventory(
        devices,
        nvml.get("driver") or hardware.kernel_driver_version(),
        notes=[*evidence.variables_set(job, _MASK), f"NVIDIA GPUs on the PCI bus: {len(hardware.cards())}."],
        warnings=[f"NVML is not available (error {nvml['error']}), so health is unknown."] if "error" in nvml else [],
        details={"cuda-version": dotted(_version(found))},
    )


def _version(found: dict[str, Any]) -> Numbers:
    code = found.get("cuda_version")
    return (code // 1000, code % 1000 // 10) if code else ()


def _symptom(error: dict[str, Any]) -> str:
    return f"{error['call']} returned {error['code']} {error['name']}".strip() + "."


def _on_runner(cause: Cause, problem: str, *facts: str, remedy: str) -> Failure:
    return Failure(cause, problem, facts, fix_in="runner", remedy=remedy)


def _checked_device(index: int, gpu: dict[str, Any]) -> Device:
    title = f"GPU {index} ({gpu.get('name', 'unnamed')})"
    holders = [
        host.describe_process(pid) + (f" with {size >> 20} MiB" if size else "") for pid, size in gpu.get("holders", [])
    ]
    error = gpu.get("error", {})
    faults = [text.format(gpu[key]) for key, text in _FAULTS.items() if gpu.get(key)]
    if faults:
        raise _on_runner("device-unhealthy", f"{title} has faulty memory", *faults, remedy=_RESET)
    if error.get("code") == _OUT_OF_MEMORY:
        raise evidence.busy(f"{title} is out of memory", holders, _symptom(error))
    # Older drivers call a GPU that is taken an invalid device.
    if error.get("code") in (_UNAVAILABLE, _INVALID_DEVICE) and "capability" in gpu:
        raise evidence.busy(f"{title} is in exclusive or prohibited compute mode", holders, _symptom(error))
    if error.get("code") == _NO_JIT:
        remedy = "install the whole driver, with libnvidia-ptxjitcompiler."
        raise _on_runner("driver-missing", "The driver has no PTX compiler", _symptom(error), remedy=remedy)
    if error.get("code") == _NOT_READY:
        raise _fabric_not_ready(_symptom(error))
    if not gpu.get("kernel_is_right"):
        symptom = _symptom(error) if error else "The kernel ran, but its result is wrong."
        raise _on_runner("device-unhealthy", f"{title} failed a test kernel", symptom, remedy=_RESET)
    architecture = "sm_{}{}".format(*gpu["capability"])
    details = {key.replace("_", "-"): gpu.get(key) for key in ("uuid", "mig", *_FAULTS)}
    return Device(index, gpu["name"], gpu["total"] >> 20, gpu["free"] >> 20, architecture, True, holders, details)


def _why_no_device(found: dict[str, Any], job: Job) -> Failure:
    code = found["error"]["code"] if "error" in found else _NO_DEVICE
    symptom = found.get("load_error") or (_symptom(found["error"]) if "error" in found else "CUDA lists no device.")
    if code == _STUB:
        return Failure(
            "stub-library",
            "The libcuda that gets loaded is the toolkit's stub, which is only for linking",
            [f"Loaded {found['library']}.", symptom, "" if hardware.presence() else "There is also no GPU here."],
            remedy="take the stubs folder off LD_LIBRARY_PATH; the linker can find it through LIBRARY_PATH.",
        )
    if code in (_MISMATCH, _NO_FORWARD_COMPATIBILITY):
        return _mismatch(found["library"], symptom)
    if code == _NOT_READY:
        return _fabric_not_ready(symptom)
    if failure := hardware.why_unreachable(symptom):
        return failure
    if "load_error" in found:
        remedy = "install the driver's libraries; a container gets them from `--gpus all` with the compute capability."
        return _on_runner("driver-missing", "The driver's library, libcuda.so.1, is missing", symptom, remedy=remedy)
    if found["nvml"].get("error") == _NVML_MISMATCH:
        return _mismatch(found["nvml"]["library"], symptom)
    if found["nvml"].get("error") == _NVML_UNKNOWN and host.in_container():
        remedy = "recreate the container. A systemctl daemon-reload on the host takes devices from running ones."
        return _on_runner("device-not-exposed", "This container has lost access to its GPU", symptom, remedy=remedy)
    if code in (_NO_DEVICE, _INVALID_DEVICE) and _MASK in job.variables:
        return evidence.hidden("GPU", evidence.variables_set(job, _MASK))
    if not host.path("/dev/nvidia-uvm").exists():
        remedy = "run `nvidia-modprobe -u -c 0` as root, and give a container that node too."
        return _on_runner("device-not-exposed", "/dev/nvidia-uvm is missing", symptom, remedy=remedy)
    remedy = f"if MIG is on, create an instance. Otherwise {_RESET}"
    return _on_runner("device-unhealthy", "The driver cannot start the GPU", symptom, remedy=remedy)


def _mismatch(library: str, symptom: str) -> Failure:
    versions = f"The kernel runs driver {hardware.kernel_driver_version() or '(unknown)'}; the library is {library}."
    problem = "NVIDIA's kernel driver and its library do not match"
    if "/compat/" in library:
        remedy = "take the image's compat folder off the library path, or use an image with an older CUDA."
        return Failure("driver-mismatch", problem, [versions, symptom], remedy=remedy)
    remedy = "reboot to load the updated driver, and hold its packages against automatic updates."
    return _on_runner("driver-mismatch", problem, versions, symptom, remedy=remedy)


def _fabric_not_ready(symptom: str) -> Failure:
    remedy = "start nvidia-fabricmanager, in exactly the driver's version. nvidia-smi works even without it."
    return _on_runner("device-unhealthy", "Fabric Manager is not ready", symptom, remedy=remedy)
