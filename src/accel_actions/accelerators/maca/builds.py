"""Wheels built for MACA."""

from __future__ import annotations

from accel_actions.accelerators import marks
from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers, dotted, numbers


class MacaBuilds(Builds):
    def sdk_tag(self, version: str) -> str:
        """Without the fourth part, a build number that differs between an SDK and the wheels released with it."""
        return f"maca{dotted(numbers(version)[:3])}" if numbers(version) else ""

    def read_mark(self, local_version: str) -> Numbers | None:
        return marks.version_after("maca|metax", local_version)

    def can_run(self, built_for: Numbers, available: Numbers) -> bool:
        return marks.same_major_and_no_newer(built_for[:3], available)
