"""MetaX GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

from accel_actions.accelerators import evidence, marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.maca import devices, sdk
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted, numbers

_TARGETS = {
    "torch": Target("torch", "cuda", "MetaX's build of torch"),
    "paddle": Target("paddle", "metax_gpu", "paddle-metax-gpu beside the CPU build of paddlepaddle"),
}


class Maca(Accelerator):
    name = "maca"
    noun = "GPU"
    aliases = ("metax",)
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

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        if run.framework == "torch":
            return evidence.check_build(self, run)
        if run.target.device in run.facts.get("custom_devices", ()):
            return None
        return evidence.check_plugin(self, run, r"^paddle-metax", "metax_gpu plugin")

    def sdk_tag(self, version: str) -> str:
        """Without the fourth part, a build number that differs between an SDK and the wheels released with it."""
        return f"maca{dotted(numbers(version)[:3])}" if numbers(version) else ""

    def read_mark(self, local_version: str) -> Numbers | None:
        return marks.version_after("maca|metax", local_version)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        return marks.same_major_and_no_newer(built_for[:3], available)
