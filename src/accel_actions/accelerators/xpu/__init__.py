"""Intel GPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.builds import UnversionedBuilds
from accel_actions.accelerators.xpu.devices import XpuDevices
from accel_actions.accelerators.xpu.frameworks import XpuFrameworks
from accel_actions.accelerators.xpu.sdk import XpuSdks


class Xpu(Accelerator):
    name = "xpu"
    noun = "XPU"
    sdks = XpuSdks()
    devices = XpuDevices()
    frameworks = XpuFrameworks()
    builds = UnversionedBuilds("xpu", plugins=("intel-extension-for-pytorch",), numbered_like_torch=True)


VENDOR = Xpu()
