"""setup-accelerator"""

from __future__ import annotations

from dataclasses import dataclass

from accel_actions import accelerators, frameworks
from accel_actions.accelerators.base import Sdk, Setup
from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.options import COUNT, TEXT, choice, matching, option
from accel_actions.reporting import Reporter
from accel_actions.results import Result, Table
from accel_actions.setup.sdk import find_sdk, named_sdk, sdk_missing
from accel_actions.system.interpreter import job_python


@dataclass(frozen=True)
class Options:
    accelerator: str = option(
        "The accelerator.", choice(*accelerators.ACCELERATORS, "auto", aliases=accelerators.ALIASES), "auto"
    )
    sdk_version: str = option("The SDK's version.", matching(r"\d+(\.\d+)*", "a version, such as 12.8"))
    sdk_path: str = option("The SDK's folder.", TEXT)
    simulated_devices: int = option("Simulate this many devices.", COUNT)
    framework: tuple[str, ...] = option("The job's frameworks.", frameworks.FRAMEWORKS)


OUTPUTS = {
    "accelerator": "The accelerator that was set up.",
    "sdk-version": "The SDK's version; empty when there is no SDK.",
    "sdk-path": "The SDK's folder.",
    "sdk-tag": "The SDK as wheels name it, such as `cu128` or `330`.",
    "python-path": "The job's Python.",
    "python-version": "Its version.",
}
NEEDS_RUNNER_FILES = True


def run(options: Options, reporter: Reporter) -> Result:
    job = Job()
    vendor = accelerators.choose(options.accelerator, job)
    if options.simulated_devices and not vendor.can_simulate:
        raise BadInput("simulated-devices", f"{vendor.name} has no simulator")
    python = job_python(job)
    sdk: Sdk | None
    if options.sdk_path:
        sdk = named_sdk(vendor, job, options.sdk_path, options.sdk_version)
    elif not (sdk := find_sdk(vendor, job, python, options.sdk_version)) and options.sdk_version:
        raise sdk_missing(vendor, job, python, options.sdk_version)
    backends = [frameworks.backend_of(name, job) for name in frameworks.in_use(options.framework, job, python)]
    setup = Setup(sdk, python, bool(options.sdk_path or options.sdk_version), backends, options.simulated_devices)
    vendor.activate(job, setup)
    vendor.finish_setup(job, setup)
    outputs = {
        "accelerator": vendor.name,
        "sdk-version": sdk.version if sdk else "",
        "sdk-path": str(sdk.path) if sdk else "",
        "sdk-tag": vendor.sdk_tag(sdk.version if sdk else ""),
        "python-path": python.executable if python else "",
        "python-version": python.version if python else "",
    }
    job.remember("ACCELERATOR", vendor.name)
    job.remember("FRAMEWORK", " ".join(name for name in options.framework if name != "none"))
    job.remember("SIMULATED_DEVICES", str(options.simulated_devices or ""))
    job.remember("SDK_PATH", outputs["sdk-path"])
    job.remember("SDK_TAG", outputs["sdk-tag"])
    return Result(dict(outputs), [Table("Setup", ["Name", "Value"], list(outputs.items()))], job.exports())
