"""MetaX GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

from accel_actions.accelerators import evidence
from accel_actions.accelerators import marks as marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.maca import devices, sdk
from accel_actions.accelerators.maca.builds import MacaBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers
from accel_actions.versions import dotted as dotted
from accel_actions.versions import numbers as numbers

_TARGETS = {
    "torch": Target("torch", "cuda", "MetaX's build of torch"),
    "paddle": Target("paddle", "metax_gpu", "paddle-metax-gpu beside the CPU build of paddlepaddle"),
}


class Maca(Accelerator):
    name = "maca"
    builds = MacaBuilds()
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
