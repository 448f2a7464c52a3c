"""Intel GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Sequence

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.xpu import devices, sdk
from accel_actions.accelerators.xpu.builds import XpuBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers

_TARGETS = {
    "torch": Target("torch", "xpu", "an XPU build of torch"),
    "jax": Target("jax", "oneapi", "JAX's oneAPI plugin"),
    "tensorflow": Target("tensorflow", "XPU", '"intel-extension-for-tensorflow[xpu]"'),
}
_OLDER_JAX_PLUGIN = "intel-extension-for-openxla"
_TWO_RUNTIMES = r"LIBUR_LOADER_\S+ not found|libsycl\S*: undefined symbol"


class Xpu(Accelerator):
    name = "xpu"
    builds = XpuBuilds()
    noun = "XPU"
    aliases = ("oneapi",)
    listing_is_final = False

    def presence(self, job: Job) -> Presence:
        return devices.presence()

    def sdk_folders(self, job: Job, python: Interpreter | None) -> Iterable[Path]:
        return sdk.folders(job)

    def sdk_at(self, folder: Path, job: Job) -> Sdk | None:
        return sdk.at(folder)

    def activate(self, job: Job, setup: Setup) -> None:
        sdk.activate(job, setup)

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        return devices.inventory(job, deadline)

    def sdk_packages(self, version: str) -> Sequence[str]:
        pin = f"={version}" if version else ""
        return [f"dpcpp_linux-64{pin}", f"intel-opencl-rt{pin}"]

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        if framework == "jax" and _OLDER_JAX_PLUGIN in python.distributions:
            return Target("jax", "sycl", _OLDER_JAX_PLUGIN)
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        if run.passed:
            return None
        if symptom := evidence.line_with(_TWO_RUNTIMES, run.output):
            return Failure(
                "framework-error",
                f"{run.framework} brings its own SYCL runtime, and oneAPI's is loaded in its place",
                [symptom],
                remedy="install it through setup-accelerator's packages, without sdk-path or sdk-version, "
                "and do not source setvars.sh.",
            )
        if run.framework == "torch":
            return evidence.check_build(self, run) or _sees_nothing(run, inventory)
        plugin = rf"^jax.*oneapi|^{_OLDER_JAX_PLUGIN}" if run.framework == "jax" else "^intel-extension-for-tensorflow"
        return evidence.check_plugin(self, run, plugin, "plugin for Intel GPUs")


def _sees_nothing(run: FrameworkRun, inventory: Inventory) -> Failure | None:
    symptom = evidence.line_with(r"(?i)lists no XPU|no XPU devices|XPU device count is zero", run.output)
    if not symptom or not inventory.devices:
        return None
    return Failure(
        "framework-error",
        f"{run.title} sees no XPU, though Level Zero does",
        [symptom],
        remedy="run it with SYCL_UR_TRACE=1 to see why the adapter does not load, such as an old libstdc++.",
    )
