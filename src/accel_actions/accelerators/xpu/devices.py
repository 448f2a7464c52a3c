"""The Intel GPUs that the job can see."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from accel_actions.accelerators import evidence, layout
from accel_actions.accelerators.base import Device, Inventory, Presence
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline

_INTEL = 0x8086
_INTEGRATED_SLOT = "0000:00:02."
_LOADER = "libze_loader.so.1"
_DEVICE_LOST, _NO_PERMISSION = 0x70000001, 0x70010000
_MASK, _SELECTOR = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"
_SETTINGS = (_MASK, _SELECTOR, "ZE_FLAT_DEVICE_HIERARCHY")


def presence() -> Presence:
    discrete = _discrete(_cards())
    if _nodes(discrete):
        return Presence.EXPOSED
    return Presence.ON_THE_BUS if discrete else Presence.ABSENT


def inventory(job: Job, deadline: Deadline) -> Inventory:
    cards = _discrete(_cards()) or _cards()
    nodes = _nodes(cards)
    if not nodes and not host.path("/dev/dxg").exists():
        unreachable = evidence.without_node("Intel GPU", cards, "/dev/dri/renderD* for it", "--device /dev/dri")
        if unreachable.doubt and _nodes(_cards()):  # a framework would compute, but on the integrated GPU
            raise unreachable.doubt
        return unreachable
    evidence.usable_nodes(nodes)
    try:
        gpus = _list(job, deadline)
    except Failure as failure:
        return Inventory([], doubt=failure)
    discrete = [gpu for gpu in gpus if not gpu["integrated"]]
    if not discrete and _discrete(cards):
        raise _only_integrated(gpus[0]["name"], job)
    return Inventory(
        [_device(index, gpu) for index, gpu in enumerate(discrete or gpus)],
        (discrete or gpus)[0]["driver"],
        notes=[*evidence.variables_set(job, *_SETTINGS), f"Intel GPUs on the PCI bus: {len(cards)}."],
        passed_over=len(gpus) - len(discrete or gpus),
    )


def selected(count: int, selector: str) -> list[int]:
    """The Level Zero GPUs that SYCL's selector leaves. A term in a form that is not known here takes none away."""
    kept: set[int] = set()
    dropped: set[int] = set()
    terms = [term.strip() for term in selector.lower().split(";") if term.strip()]
    for term in terms:
        backend, _, entries = term.lstrip("!").partition(":")
        for entry in entries.split(",") if backend in ("level_zero", "*") else ():
            if entry in ("*", "gpu") or entry.isdecimal():
                named = {int(entry)} if entry.isdecimal() else set(range(count))
                (dropped if term.startswith("!") else kept).update(named)
            elif entry not in ("cpu", "fpga") and not term.startswith("!"):
                kept.update(range(count))
    only_drops = all(term.startswith("!") for term in terms)
    return [index for index in range(count) if (only_drops or index in kept) and index not in dropped]


def _cards() -> list[host.PciDevice]:
    return [card for card in host.pci_devices(_INTEL) if card.base_class == host.DISPLAY_CLASS]


def _discrete(cards: list[host.PciDevice]) -> list[host.PciDevice]:
    return [card for card in cards if not card.address.startswith(_INTEGRATED_SLOT)]


def _nodes(cards: list[host.PciDevice]) -> list[Path]:
    names = (entry.name for card in cards for entry in card.folder.glob("drm/renderD*"))
    return [node for name in names for node in host.glob(f"/dev/dri/{name}")]


def _list(job: Job, deadline: Deadline) -> list[dict[str, Any]]:
    prefixes = layout.named_by(job, "CMPLR_ROOT", "CONDA_PREFIX")
    loaders = [_LOADER, *(str(file) for prefix in prefixes for file in prefix.glob(f"lib/{_LOADER}"))]
    budget = deadline.within(evidence.LISTING_SECONDS)
    found = evidence.run_driver_probe("level_zero", "The Level Zero check", job, budget, *loaders)
    if not found.get("devices"):
        raise _why_none(found, job)
    gpus = [found["devices"][index] for index in selected(len(found["devices"]), job.get(_SELECTOR))]
    if not gpus:
        raise evidence.hidden("XPU", evidence.variables_set(job, _SELECTOR))
    return gpus


def _why_none(found: dict[str, Any], job: Job) -> Failure:
    if "load_error" in found:
        remedy = "install Level Zero's loader and Intel's GPU driver for it (libze1 and libze-intel-gpu1)."
        problem = "Level Zero's loader cannot be loaded"
        return Failure("driver-missing", problem, [found["load_error"]], fix_in="runner", remedy=remedy)
    error = found.get("error", {})
    symptom = f"{error['call']} returned {error['code']:#x}." if error else "It lists no GPU."
    if error.get("code") == _DEVICE_LOST:
        remedy = "look for i915 or xe lines in the kernel log, and reset the GPU or reboot."
        return Failure("device-unhealthy", "Level Zero has lost the GPU", [symptom], fix_in="runner", remedy=remedy)
    if error.get("code") == _NO_PERMISSION:
        remedy = "add the user to the group of /dev/dri/renderD*."
        problem = "Level Zero may not open the GPU"
        return Failure("device-not-exposed", problem, [symptom], fix_in="runner", remedy=remedy)
    if job.get(_MASK):
        return evidence.hidden("XPU", evidence.variables_set(job, *_SETTINGS))
    remedy = "install Intel's GPU driver for Level Zero (libze-intel-gpu1), in a version that knows this GPU."
    return Failure("driver-missing", "Level Zero has no driver for the GPU", [symptom], fix_in="runner", remedy=remedy)


def _only_integrated(name: str, job: Job) -> Failure:
    return Failure(
        "wrong-device",
        f"This machine has a discrete Intel GPU, but the job sees only the integrated {name}",
        evidence.variables_set(job, *_SETTINGS),
        fix_in="runner",
        remedy="correct the mask if one is set, or update Intel's GPU driver to one that knows the card.",
    )


def _device(index: int, gpu: dict[str, Any]) -> Device:
    details = {"integrated": gpu["integrated"], "tile": gpu["tile"], "pci-id": f"{gpu['device_id']:#06x}"}
    return Device(index, gpu["name"], gpu["memory"] >> 20 or None, details=details)
