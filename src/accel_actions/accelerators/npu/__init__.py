"""Huawei Ascend NPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.npu.builds import NpuBuilds
from accel_actions.accelerators.npu.devices import NpuDevices
from accel_actions.accelerators.npu.frameworks import NpuFrameworks
from accel_actions.accelerators.npu.sdk import Cann


class Npu(Accelerator):
    name = "npu"
    noun = "NPU"
    sdks = Cann()
    devices = NpuDevices()
    frameworks = NpuFrameworks()
    builds = NpuBuilds()
    aliases = ("ascend", "cann")


VENDOR = Npu()
