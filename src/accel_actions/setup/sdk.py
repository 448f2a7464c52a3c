"""Choosing among the SDKs that a machine has."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterator

from accel_actions.accelerators.base import Accelerator, Sdk
from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import Interpreter
from accel_actions.versions import has_prefix


def named_sdk(vendor: Accelerator, job: Job, path: str, version: str) -> Sdk:
    folder = Path(os.path.abspath(os.path.expanduser(path)))
    accepts = f"the folder that the {vendor.name} SDK is installed in"
    if not folder.is_dir():
        raise BadInput("sdk-path", f"there is no folder {folder}", accepts)
    if os.pathsep in str(folder):
        raise BadInput("sdk-path", f"{folder} has a colon, so it cannot go on PATH", accepts)
    sdk = vendor.sdk_at(folder, job)
    if not sdk:
        raise BadInput("sdk-path", f"{folder} holds no {vendor.name} SDK", accepts)
    if not has_prefix(sdk.version, version):
        raise BadInput("sdk-version", f"{folder} holds version {sdk.version or '(unknown)'}, not {version}")
    return sdk


def find_sdk(
    vendor: Accelerator, job: Job, python: Interpreter | None, version: str, needs_compiler: bool
) -> Sdk | None:
    fitting = (sdk for sdk in _installed(vendor, job, python) if has_prefix(sdk.version, version))
    return next((sdk for sdk in fitting if sdk.has_compiler or not needs_compiler), None)


def install_sdk(vendor: Accelerator, job: Job, version: str, cache: Cache, reporter: Reporter) -> Sdk | None:
    from accel_actions.environments.conda import Conda
    from accel_actions.environments.conda_activation import run_hooks

    packages = vendor.sdk_packages(version)
    if not packages:
        problem = f"This machine lacks the {vendor.name} SDK {version}".strip() + ", and install-sdk cannot get it"
        raise Failure("sdk-missing", problem, fix_in="runner", remedy="install it, or use an image that has it.")
    prefix = Conda(job, cache, reporter).toolchain("sdk", *packages)
    sdk = vendor.sdk_at(prefix, job)
    if not sdk or not has_prefix(sdk.version, version):
        problem = f"conda-forge gave {vendor.name} {sdk.version if sdk else 'without a compiler'}, not {version}"
        raise Failure("sdk-missing", problem, remedy="give only the first two parts of sdk-version.")
    run_hooks(job, prefix)
    return sdk


def sdk_missing(vendor: Accelerator, job: Job, python: Interpreter | None, version: str) -> Failure:
    found = [f"Found {sdk.version or 'an unknown version'} in {sdk.path}." for sdk in _installed(vendor, job, python)]
    install = ", or set install-sdk to true" if vendor.sdk_packages(version) else ""
    return Failure(
        "sdk-missing",
        f"This machine has no {vendor.name} SDK of version {version}",
        found or ["No version was found at all."],
        remedy=f"ask for a version that is there (in quotes: YAML reads 12.10 as 12.1), or set sdk-path{install}.",
    )


def _installed(vendor: Accelerator, job: Job, python: Interpreter | None) -> Iterator[Sdk]:
    earlier = [Path(job.recall("SDK_PATH"))] if job.recall("SDK_PATH") else []
    seen = set()
    for folder in (*earlier, *vendor.sdk_folders(job, python)):
        real = os.path.realpath(folder)
        if real not in seen and os.path.isdir(real) and os.access(real, os.R_OK | os.X_OK):
            seen.add(real)
            if sdk := vendor.sdk_at(Path(os.path.abspath(folder)), job):
                yield sdk
