"""Finding and activating oneAPI, in Intel's component or unified layout, or in a conda prefix."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

from accel_actions.accelerators import layout
from accel_actions.accelerators.base import Sdk, Sdks, Setup
from accel_actions.job import Job
from accel_actions.system import activation, host
from accel_actions.system.interpreter import Interpreter
from accel_actions.versions import dotted, numbers

_ROOT = "ONEAPI_ROOT"
_REFUSALS = {
    3: "refused to run again",
    4: "cannot read the file that its --config names",
    7: "found an invalid entry in the file that its --config names",
    254: "only printed its help",
    255: "does not recognise the shell",
}
# With the first exported, a later step's own `source setvars.sh` would fail. The rest are from Intel's own conda,
# which must not take the place of the job's environment.
_NOT_EXPORTED = ("SETVARS_", "CONDA_", "_CONDA_", "_CE_")


class XpuSdks(Sdks):
    def folders(self, job: Job, python: Interpreter | None) -> Iterator[Path]:
        homes = [home / "intel/oneapi" for home in layout.named_by(job, "HOME")]
        for root in (*layout.named_by(job, _ROOT), host.path("/opt/intel/oneapi"), *homes):
            yield root
            yield from _unified_releases(root)
        yield from layout.owning(job, "sycl-ls")

    def at(self, folder: Path, job: Job) -> Sdk | None:
        if (folder / "setvars.sh").is_file():
            compiler = folder / "compiler/latest"
            has_compiler = any((compiler / name).exists() for name in ("bin/icpx", "linux/bin/icpx"))
            return Sdk(folder, dotted(numbers(compiler.resolve().name)), has_compiler)
        if (folder / "oneapi-vars.sh").is_file():
            return Sdk(folder, dotted(numbers(folder.resolve().name)))
        for record in folder.glob("conda-meta/dpcpp_impl_*.json"):
            return Sdk(folder, record.name.split("-")[-2])
        return next((self.at(release, job) for release in _unified_releases(folder)), None)

    def activate(self, job: Job, setup: Setup) -> None:
        if not setup.sdk:
            return
        root = setup.sdk.path
        script = next((file for file in (root / "setvars.sh", root / "oneapi-vars.sh") if file.is_file()), None)
        if not script:
            _activate_conda_prefix(job, root)
        elif not _is_active(job, root) and (setup.sdk_was_named or not _has_own_runtime(setup.python)):
            _source(job, script)
            job.set(_ROOT, root)

    def conda_packages(self, version: str) -> Sequence[str]:
        pin = f"={version}" if version else ""
        return [f"dpcpp_linux-64{pin}", f"intel-opencl-rt{pin}"]


def _unified_releases(root: Path) -> list[Path]:
    return layout.newest_first(script.parent for script in root.glob("[0-9]*/oneapi-vars.sh"))


def _activate_conda_prefix(job: Job, prefix: Path) -> None:
    """Conda's `lib` must stay off LD_LIBRARY_PATH, so the linker records it in what it builds."""
    job.set("CMPLR_ROOT", prefix)
    layout.prepend_existing(job, prefix, {"PATH": ["bin"], "LD_RUN_PATH": ["lib"]})


def _is_active(job: Job, root: Path) -> bool:
    is_named = any(folder.resolve() == root.resolve() for folder in layout.named_by(job, _ROOT))
    return is_named and any(_is_of(root, entry) for entry in job.entries("LD_LIBRARY_PATH"))


def _is_of(root: Path, entry: str) -> bool:
    """A unified release is made of links to components that lie outside it."""
    return entry.startswith(f"{root}/") or layout.is_inside(entry, root)


def _has_own_runtime(python: Interpreter | None) -> bool:
    """pip's XPU torch has one, and breaks when oneAPI's libraries come first."""
    if not python:
        return False
    return "intel-sycl-rt" in python.distributions or any(Path(python.prefix).glob("lib/libsycl.so*"))


def _source(job: Job, script: Path) -> None:
    sourced = activation.source([script], job, SETVARS_COMPLETED=None)
    status = sourced.finished.returncode
    if script.name == "setvars.sh" and status in _REFUSALS:
        raise layout.script_failed(script, _REFUSALS[status], sourced)
    # Any other status can come with a working environment, and 0 with none.
    left_out = [name for name in sourced.changes if name.startswith(_NOT_EXPORTED)]
    if not sourced.changes.keys() - {_ROOT, *left_out}:
        raise layout.script_failed(script, "set up no component", sourced)
    sourced.apply(job, leave_out=left_out)
