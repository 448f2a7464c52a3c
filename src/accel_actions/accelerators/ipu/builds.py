"""Wheels built for Poplar."""

from __future__ import annotations

import re

from accel_actions.accelerators import marks
from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers, numbers


class IpuBuilds(Builds):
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
