"""Finding and activating MACA, which has no script of its own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

from accel_actions.accelerators import layout
from accel_actions.accelerators.base import Sdk, Sdks, Setup
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.interpreter import Interpreter
from accel_actions.versions import dotted, numbers

_BRIDGE = "tools/cu-bridge"
_RUNTIME = "lib/libmcruntime.so*"
_FOLDERS = {
    "PATH": ["bin", "mxgpu_llvm/bin", f"{_BRIDGE}/tools", f"{_BRIDGE}/bin"],
    "LD_LIBRARY_PATH": ["lib", "mxgpu_llvm/lib", "ompi/lib", "ucx/lib"],
}


class MacaSdks(Sdks):
    def folders(self, job: Job, python: Interpreter | None) -> Iterator[Path]:
        yield from layout.named_by(job, "MACA_PATH")
        yield host.path("/opt/maca")
        yield from layout.newest_first(host.glob("/opt/maca-*"))

    def at(self, folder: Path, job: Job) -> Sdk | None:
        recorded = re.search(r"Version\s*:\s*(\d+(\.\d+)*)", host.read(folder / "Version.txt"))
        if not ((folder / "mxgpu_llvm").is_dir() or any(folder.glob(_RUNTIME)) or recorded):
            return None
        name = folder.resolve().name
        return Sdk(folder, recorded[1] if recorded else dotted(numbers(name)) if name.startswith("maca-") else "")

    def activate(self, job: Job, setup: Setup) -> None:
        if not setup.sdk:
            return
        root = setup.sdk.path
        job.set("MACA_PATH", root)
        if (root / _BRIDGE).is_dir():
            job.set("CUCC_PATH", root / _BRIDGE)
            job.set_default("CUCC_CMAKE_ENTRY", "2")
        layout.prepend_existing(job, host.path("/opt/mxdriver"), {"PATH": ["bin"], "LD_LIBRARY_PATH": ["lib"]})
        layout.prepend_existing(job, root, _FOLDERS)


def runtime(job: Job) -> Path | None:
    return next((file for root in MacaSdks().folders(job, None) for file in sorted(root.glob(_RUNTIME))), None)
