"""A stand-in for JAX with an accelerator's plugin. FAKE_JAX holds JSON that changes its behaviour."""

import json
import os
from collections import namedtuple

import numpy

settings = json.loads(os.environ.get("FAKE_JAX", "{}"))
__version__ = settings.get("version", "0.10.2")
Device = namedtuple("Device", "platform id device_kind target_type", defaults=("", ""))
_backend = settings.get("backend", "cuda")
_count, _target = settings.get("devices", 1), settings.get("target_type", "")
if _backend == "ipu" and os.environ.get("JAX_IPU_USE_MODEL") == "true":
    _count, _target = int(os.environ.get("JAX_IPU_DEVICE_COUNT", 1)), "IpuTargetType.IPU_MODEL"
_devices = [Device(settings.get("platform", _backend), n, settings.get("name", ""), _target) for n in range(_count)]
_default = Device("cpu", 0) if os.environ.get("JAX_PLATFORMS", "").startswith("cpu") else _devices[0]


def local_devices(backend):
    if backend != _backend:
        raise RuntimeError(f"Unknown backend {backend}")
    exec(settings.get("on_init", ""))
    return _devices


class Array:
    def __init__(self, values, device):
        self.values, self.placed = values, device

    def devices(self):
        return {self.placed}

    def tolist(self):
        return self.values.tolist()


def device_put(arrays, device):
    return tuple(Array(values, device) for values in arrays)


def jit(function):
    def call(*arguments):
        arrays = [Array(item, _default) if isinstance(item, numpy.ndarray) else item for item in arguments]
        return Array(function(*(array.values for array in arrays)), arrays[0].placed)

    return call
