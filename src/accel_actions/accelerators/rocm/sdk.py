"""Finding and activating ROCm."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from accel_actions.accelerators import layout
from accel_actions.accelerators.base import Sdk, Sdks, Setup
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.interpreter import Interpreter
from accel_actions.versions import dotted, numbers

_ROOT_VARIABLES = ("ROCM_PATH", "ROCM_HOME")
_RUNTIME = "libamdhip64.so*"


class RocmSdks(Sdks):
    def folders(self, job: Job, python: Interpreter | None) -> Iterator[Path]:
        yield from layout.named_by(job, *_ROOT_VARIABLES)
        if python:  # it is the one that the job's framework loads
            for package in ("_rocm_sdk_devel", "_rocm_sdk_core"):
                yield from python.installed_files(package)
        yield host.path("/opt/rocm")
        yield from layout.newest_first(host.glob("/opt/rocm-*"))
        yield from layout.owning(job, "hipcc")

    def at(self, folder: Path, job: Job) -> Sdk | None:
        recorded = host.read(folder / ".info/version")
        # pip's ROCm leaves a hipcc in the environment's `bin` that only starts the real one.
        is_launcher = any(folder.glob("lib/python*/*-packages/_rocm_sdk_core"))
        has_compiler = (folder / "bin/hipcc").is_file() and not is_launcher
        if not (recorded or has_compiler or any(folder.glob(f"lib/{_RUNTIME}"))):
            return None
        records = folder.parent.glob("rocm_sdk_core-*.dist-info") if _is_from_pip(folder) else ()
        names = (path.name for path in (*records, folder.resolve()) if path.name.startswith(("rocm-", "rocm_")))
        return Sdk(folder, dotted(numbers(recorded or next(names, ""))))

    def activate(self, job: Job, setup: Setup) -> None:
        if not setup.sdk:
            return
        root = setup.sdk.path
        for name in _ROOT_VARIABLES:
            job.set(name, root)
        if root == Path("/usr"):
            return
        if _is_from_pip(root):  # its programs are on PATH already, and its framework loads its libraries
            job.prepend("CMAKE_PREFIX_PATH", root)
            return
        layout.prepend_existing(job, root, {"PATH": ["bin"], "CMAKE_PREFIX_PATH": ["."]})
        if not layout.is_shared_prefix(root) and (setup.sdk_was_named or not _wheels_bring_runtime(setup.python)):
            layout.prepend_existing(job, root, {"LD_LIBRARY_PATH": ["lib"]})


def runtime(job: Job) -> Path | None:
    """HIP's library, from the job's SDK or else from the distribution."""
    in_sdks = (file for folder in RocmSdks().folders(job, None) for file in sorted(folder.glob(f"lib/{_RUNTIME}")))
    return next(in_sdks, None) or next(iter(host.glob(f"/usr/lib/*-linux-gnu/{_RUNTIME}")), None)


def _is_from_pip(root: Path) -> bool:
    return root.name.startswith("_rocm_sdk_")


def _wheels_bring_runtime(python: Interpreter | None) -> bool:
    return bool(python and any(python.installed_files(f"{name}/lib/{_RUNTIME}") for name in ("torch", "_rocm_sdk*")))
