"""Wheels built for CANN."""

from accel_actions.accelerators.builds import Builds


class NpuBuilds(Builds):
    plugins = ("torch-npu",)
    plugins_are_numbered_like_torch = True
