"""Wheels built for ROCm."""

from __future__ import annotations

from accel_actions.accelerators import marks
from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers, dotted, numbers


class RocmBuilds(Builds):
    comes_with_frameworks = True

    def sdk_tag(self, version: str) -> str:
        return f"rocm{dotted(numbers(version)[:2])}" if numbers(version) else ""

    def read_mark(self, local_version: str) -> Numbers | None:
        return marks.version_after("rocm(?:sdk)?|hip", local_version)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        return marks.same_major_and_no_newer(built_for, available)
