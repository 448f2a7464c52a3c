"""What NVIDIA's management library knows. A reading that a card does not support is left out: unknown, not healthy."""

from __future__ import annotations

from typing import Any, Callable

import pynvml


def start() -> dict[str, Any]:
    try:
        pynvml.nvmlInit()
        return {"driver": pynvml.nvmlSystemGetDriverVersion()}
    except pynvml.NVMLError as error:
        return {"error": error.value}


def describe_device(uuid: str) -> dict[str, Any]:
    """By UUID, because NVML numbers devices in its own order and ignores CUDA_VISIBLE_DEVICES."""
    device = card = _ask(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{uuid}")
    if device is None:
        device = _ask(pynvml.nvmlDeviceGetHandleByUUID, f"MIG-{uuid}")
        if device is None:
            return {}
        card = _ask(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, device)
    found = {"mig": card is not device, "holders": _holders(device), **(_health(card) if card else {})}
    # A driver too old to name a MIG instance gives its card, whose memory is not the instance's.
    is_split_card = card is device and (_ask(pynvml.nvmlDeviceGetMigMode, card) or [0])[0]
    memory = None if is_split_card else _ask(pynvml.nvmlDeviceGetMemoryInfo, device)
    if memory is not None:
        found.update(total=memory.total, free=memory.free)
    return found


def _health(card: Any) -> dict[str, Any]:
    rows = _ask(pynvml.nvmlDeviceGetRemappedRows, card) or [None] * 4
    since_reset = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    return {
        "uncorrected_ecc_errors": _ask(pynvml.nvmlDeviceGetTotalEccErrors, card, *since_reset),
        "row_remap_pending": rows[2],
        "row_remap_failed": rows[3],
        "page_retirement_pending": _ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus, card),
    }


def _holders(device: Any) -> list[list[int | None]]:
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, device) or []
    return [[process.pid, process.usedGpuMemory] for process in processes]


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
