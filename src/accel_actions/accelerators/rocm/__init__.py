"""AMD GPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.rocm.builds import RocmBuilds
from accel_actions.accelerators.rocm.devices import RocmDevices
from accel_actions.accelerators.rocm.frameworks import RocmFrameworks
from accel_actions.accelerators.rocm.sdk import RocmSdks


class Rocm(Accelerator):
    name = "rocm"
    noun = "GPU"
    sdks = RocmSdks()
    devices = RocmDevices()
    frameworks = RocmFrameworks()
    builds = RocmBuilds()


VENDOR = Rocm()
