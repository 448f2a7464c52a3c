"""MetaX GPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.maca.builds import MacaBuilds
from accel_actions.accelerators.maca.devices import MacaDevices
from accel_actions.accelerators.maca.frameworks import MacaFrameworks
from accel_actions.accelerators.maca.sdk import MacaSdks


class Maca(Accelerator):
    name = "maca"
    noun = "GPU"
    sdks = MacaSdks()
    devices = MacaDevices()
    frameworks = MacaFrameworks()
    builds = MacaBuilds(plugins=("paddle-metax-gpu",))


VENDOR = Maca()
