"""Google TPUs. Nothing here loads libtpu, which takes the chips and asks the cloud's metadata server."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.builds import UnversionedBuilds
from accel_actions.accelerators.tpu.devices import TpuDevices
from accel_actions.accelerators.tpu.frameworks import TpuFrameworks
from accel_actions.accelerators.tpu.libtpu import TpuSetup


class Tpu(Accelerator):
    name = "tpu"
    noun = "TPU"
    sdks = TpuSetup()
    devices = TpuDevices()
    frameworks = TpuFrameworks()
    builds = UnversionedBuilds("tpu", "tpuvm", "libtpu", plugins=("torch-xla",), numbered_like_torch=True)
    has_sdk = False


VENDOR = Tpu()
