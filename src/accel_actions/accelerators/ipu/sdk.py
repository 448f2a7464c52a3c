"""Finding and enabling Poplar: an unpacked SDK, the `poplar-…` folder inside one, or an image's bare /opt/poplar."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterator

from accel_actions.accelerators import layout, probing
from accel_actions.accelerators.base import Sdk, Sdks, Setup
from accel_actions.accelerators.ipu import model
from accel_actions.job import Job
from accel_actions.system import activation, host
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import numbers

_GUARD = "POPLAR_SDK_ENABLED"
_FOLDERS = {
    "PATH": ["bin"],
    "CPATH": ["include"],
    "LIBRARY_PATH": ["lib"],
    "LD_LIBRARY_PATH": ["lib"],
    "CMAKE_PREFIX_PATH": ["."],
    "PYTHONPATH": ["python", "lib/python"],
}


class IpuSdks(Sdks):
    def folders(self, job: Job, python: Interpreter | None) -> Iterator[Path]:
        yield from layout.named_by(job, _GUARD)
        yield from layout.owning(job, "popc")
        yield host.path("/opt/poplar")
        unpacked = [*host.glob("/opt/poplar_sdk*"), *host.glob("/opt/g*/poplar_sdk*")]
        unpacked += [folder for home in layout.named_by(job, "HOME") for folder in home.glob("poplar_sdk*")]
        yield from sorted(unpacked, key=lambda folder: numbers(_version_in_name(folder)), reverse=True)

    def at(self, folder: Path, job: Job) -> Sdk | None:
        poplar = _poplar_in(folder)
        if not poplar:
            return None
        enabled = Job(job.variables)
        enabled.prepend("LD_LIBRARY_PATH", poplar / "lib")
        printed = probing.run_tool([str(poplar / "bin/popc"), "--version"], enabled, Deadline(60)).stdout
        return Sdk(folder, read_version(printed) or _version_in_name(poplar.resolve()))

    def activate(self, job: Job, setup: Setup) -> None:
        if setup.simulated_devices:
            model.turn_on(job, setup.simulated_devices)
        poplar = _poplar_in(setup.sdk.path) if setup.sdk else None
        if not poplar or _is_enabled(job, poplar):
            return
        if earlier := job.get(_GUARD):
            _disable(job, Path(earlier))
        for part in (poplar, *_popart_beside(poplar)):
            if (part / "enable.sh").is_file():
                _source(job, part / "enable.sh")
            else:
                layout.prepend_existing(job, part, _FOLDERS)
        job.set(_GUARD, poplar)


def read_version(printed: str) -> str:
    found = re.search(r"POPLAR version (\d+(\.\d+)*)", printed)
    return found[1] if found else ""


def _poplar_in(folder: Path) -> Path | None:
    candidates = (folder, *sorted(folder.glob("poplar*")))
    return next((inner for inner in candidates if os.path.isfile(inner / "bin/popc")), None)


def _popart_beside(poplar: Path) -> list[Path]:
    """The one of the same release: `poplar-OS-VERSION` goes with `popart-OS-VERSION`, whatever their builds."""
    release = poplar.name.partition("+")[0].replace("poplar", "popart", 1)
    found = (folder for folder in sorted(poplar.parent.glob("popart*")) if folder.is_dir())
    return [folder for folder in found if folder.name.partition("+")[0] == release][:1]


def _version_in_name(folder: Path) -> str:
    found = re.search(r"-(\d+\.\d+\.\d+)", folder.name)
    return found[1] if found else ""


def _is_enabled(job: Job, poplar: Path) -> bool:
    """The guard's variable alone proves nothing: it can be passed into a container without the paths."""
    places = [job.get(_GUARD), job.which("popc") or ""]
    has_libraries = any(layout.is_inside(entry, poplar) for entry in job.entries("LD_LIBRARY_PATH"))
    return has_libraries and all(layout.is_inside(place, poplar) for place in places)


def _disable(job: Job, poplar: Path) -> None:
    """So that two SDKs never mix. A runner cannot shorten PATH, where coming first is enough."""
    if not poplar.name.startswith("poplar"):
        return
    parts = (poplar, *_popart_beside(poplar))
    for name in _FOLDERS.keys() & job.variables.keys() - {"PATH"}:
        kept = [entry for entry in job.entries(name) if not any(layout.is_inside(entry, part) for part in parts)]
        job.set(name, os.pathsep.join(kept))


def _source(job: Job, script: Path) -> None:
    # If the guard's variable is set, even to nothing, Poplar's script changes nothing and still returns 0.
    sourced = activation.source([script], job, **{_GUARD: None})
    if "already been enabled" in sourced.finished.stderr:
        raise layout.script_failed(script, "refused to run, because another Poplar SDK is enabled", sourced)
    if not sourced.changes:
        raise layout.script_failed(script, "set no variable", sourced)
    sourced.apply(job)
