"""Graphcore IPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.ipu.builds import IpuBuilds
from accel_actions.accelerators.ipu.devices import IpuDevices
from accel_actions.accelerators.ipu.frameworks import IpuFrameworks
from accel_actions.accelerators.ipu.sdk import IpuSdks


class Ipu(Accelerator):
    name = "ipu"
    noun = "IPU"
    sdks = IpuSdks()
    devices = IpuDevices()
    frameworks = IpuFrameworks()
    builds = IpuBuilds(plugins=("poptorch",))
    can_simulate = True


VENDOR = Ipu()
