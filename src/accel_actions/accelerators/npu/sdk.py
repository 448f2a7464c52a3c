"""Finding and activating CANN, in its `cann` or its older `ascend-toolkit` layout."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

from accel_actions.accelerators import layout
from accel_actions.accelerators.base import Sdk, Sdks, Setup
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import activation, host
from accel_actions.system.interpreter import Interpreter

_HOME = "ASCEND_HOME_PATH"
_HOMES = (_HOME, "ASCEND_TOOLKIT_HOME", "ASCEND_NNAE_HOME", "ASCEND_NNRT_HOME")
_RUNTIME_PACKAGES = ("nnae", "nnrt")  # CANN without its development tools
_RUNTIME = "lib64/libascendcl.so"
_VERSION_FILES = ("version.info", "share/info/runtime/version.info", "runtime/version.info")
_DRIVER_LIBRARIES = ("lib64", "lib64/common", "lib64/driver")


class Cann(Sdks):
    def folders(self, job: Job, python: Interpreter | None) -> Iterator[Path]:
        yield from layout.named_by(job, *_HOMES)
        homes = [home / "Ascend" for home in layout.named_by(job, "HOME")]
        records = [folder / "ascend_cann_install.info" for folder in (host.path("/etc/Ascend"), *homes)]
        recorded = [path for file in records for path in re.findall(r"(?m)^Install_Path=(/.*?)\s*$", host.read(file))]
        for root in (*map(host.path, recorded), host.path("/usr/local/Ascend"), *homes):
            yield root / "cann"
            yield root / "ascend-toolkit/latest"
            yield from layout.newest_first([*root.glob("cann-*"), *root.glob("ascend-toolkit/[0-9]*")])
            yield from (root / package / "latest" for package in _RUNTIME_PACKAGES)

    def at(self, folder: Path, job: Job) -> Sdk | None:
        """The folder may also be one of those above the release's own."""
        for root in (folder, folder / "latest", folder / "cann", folder / "ascend-toolkit/latest"):
            if (root / _RUNTIME).exists():
                return Sdk(root, next(filter(None, (version_in(root / name) for name in _VERSION_FILES)), ""))
        return None

    def activate(self, job: Job, setup: Setup) -> None:
        if setup.sdk and not _is_active(job, setup.sdk.path):
            _source(job, setup.sdk.path)
        # A container has the driver mounted, with nothing to tell the loader.
        layout.append_libraries(job, *driver_libraries())


def driver_folder() -> Path:
    recorded = re.search(r"Driver_Install_Path_Param=(/.*)", host.read(host.path("/etc/ascend_install.info")))
    return host.path(recorded[1].strip() if recorded else "/usr/local/Ascend") / "driver"


def driver_libraries() -> list[Path]:
    return [folder for name in _DRIVER_LIBRARIES if (folder := driver_folder() / name).is_dir()]


def runtime(job: Job) -> Path | None:
    """Only that of an active CANN: its libraries find each other through LD_LIBRARY_PATH."""
    return next((root / _RUNTIME for root in layout.named_by(job, _HOME) if (root / _RUNTIME).exists()), None)


def version_in(file: Path) -> str:
    """Before 8.5 a component's own version is an internal one, and its folder's is the release."""
    text = host.read(file)
    found = re.search(r"(?m)^version_dir=(\d\S*)", text) or re.search(r"(?m)^Version=(\S+)", text)
    return found[1] if found else ""


def _is_active(job: Job, root: Path) -> bool:
    """An image sets the variables; one of them alone can be passed into a container without the paths."""
    is_named = any(folder.resolve() == root.resolve() for folder in layout.named_by(job, _HOME))
    libraries = {Path(entry).resolve() for entry in job.entries("LD_LIBRARY_PATH")}
    return is_named and (root / _RUNTIME).parent.resolve() in libraries


def _source(job: Job, root: Path) -> None:
    script = next((file for file in (root / "set_env.sh", root.parent / "set_env.sh") if file.is_file()), None)
    if not script:
        remedy = "repair the installation, or set sdk-path to another."
        raise Failure("sdk-broken", f"The CANN in {root} has no set_env.sh", fix_in="runner", remedy=remedy)
    sourced = activation.source([script], job, **dict.fromkeys(_HOMES))
    named = [sourced.changes[name].after for name in _HOMES if name in sourced.changes]
    if not named:
        raise layout.script_failed(script, "did not set up CANN", sourced)
    sourced.apply(job)
    # The older layout has one script for all releases, which names `latest` whichever was asked for.
    if Path(named[0]).resolve() != root.resolve():
        for name in sourced.changes:
            job.set(name, job.get(name).replace(named[0].rstrip("/"), str(root)))
    job.set(_HOME, root)
