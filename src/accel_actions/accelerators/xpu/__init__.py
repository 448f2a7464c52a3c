"""Intel GPUs."""

from __future__ import annotations

from accel_actions.accelerators import evidence, marks
from accel_actions.accelerators.base import Accelerator, Inventory, Presence, Target
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted, numbers


class Xpu(Accelerator):
    name = "xpu"
    noun = "XPU"
    aliases = ("oneapi",)

    def presence(self, job: Job) -> Presence:
        return Presence.ABSENT

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        raise evidence.no_device(self.noun)

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return None

    def sdk_tag(self, version: str) -> str:
        return "xpu"

    def read_mark(self, local_version: str) -> Numbers | None:
        return () if "xpu" in local_version.split(".") else None
