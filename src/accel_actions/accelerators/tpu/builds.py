"""Wheels built for a TPU."""

from __future__ import annotations

from accel_actions.accelerators.builds import Builds
from accel_actions.versions import Numbers


class TpuBuilds(Builds):
    plugins = ("torch-xla",)
    plugins_are_numbered_like_torch = True

    def sdk_tag(self, version: str) -> str:
        return "tpu"

    def read_mark(self, local_version: str) -> Numbers | None:
        return () if {"tpu", "tpuvm", "libtpu"} & set(local_version.split(".")) else None
