"""Huawei Ascend NPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.builds import Builds
from accel_actions.accelerators.npu.devices import NpuDevices
from accel_actions.accelerators.npu.frameworks import NpuFrameworks
from accel_actions.accelerators.npu.sdk import Cann


class Npu(Accelerator):
    name = "npu"
    noun = "NPU"
    sdks = Cann()
    devices = NpuDevices()
    frameworks = NpuFrameworks()
    builds = Builds(plugins=("torch-npu",), numbered_like_torch=True)


VENDOR = Npu()
