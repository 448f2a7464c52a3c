"""NVIDIA GPUs."""

from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.cuda.builds import CudaBuilds
from accel_actions.accelerators.cuda.driver import CudaDevices
from accel_actions.accelerators.cuda.frameworks import CudaFrameworks
from accel_actions.accelerators.cuda.toolkit import CudaToolkits


class Cuda(Accelerator):
    name = "cuda"
    noun = "GPU"
    sdks = CudaToolkits()
    devices = CudaDevices()
    frameworks = CudaFrameworks()
    builds = CudaBuilds()


VENDOR = Cuda()
