"""Graphcore IPUs."""

from __future__ import annotations

import re

from accel_actions.accelerators import evidence, marks
from accel_actions.accelerators.base import Accelerator, Inventory, Presence, Target
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers, dotted, numbers


class Ipu(Accelerator):
    name = "ipu"
    noun = "IPU"
    aliases = ("poplar",)

    def presence(self, job: Job) -> Presence:
        return Presence.ABSENT

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        raise evidence.no_device(self.noun)

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return None

    def sdk_tag(self, version: str) -> str:
        return "".join(map(str, numbers(version)[:3]))

    def read_mark(self, local_version: str) -> Numbers | None:
        return marks.version_after(r"ipu(?:\.?sdk)?", local_version)

    def read_tag(self, sdk_tag: str) -> Numbers | None:
        """`330`, `sdk330`, `3.3.0` or the whole mark."""
        found = re.fullmatch(r"(?:sdk)?(\d{3}|\d\.\d+\.\d+)", sdk_tag)
        return self.read_mark(f"ipu.sdk{found[1]}" if found else sdk_tag)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        """Poplar keeps no binary compatibility, even between patch releases."""
        return built_for in ((), available)
