"""Wheels built for Intel GPUs."""

from __future__ import annotations

from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers


class XpuBuilds(Builds):
    plugins = ("intel-extension-for-pytorch",)
    plugins_are_numbered_like_torch = True

    def sdk_tag(self, version: str) -> str:
        return "xpu"

    def read_mark(self, local_version: str) -> Numbers | None:
        return () if "xpu" in local_version.split(".") else None
