"""Wheels built for the CPU."""

from __future__ import annotations

import re

from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers


class CpuBuilds(Builds):
    def sdk_tag(self, version: str) -> str:
        return "cpu"

    def read_mark(self, local_version: str) -> Numbers | None:
        return () if re.search("(?<![a-z])cpu(?![a-z])", local_version) else None
