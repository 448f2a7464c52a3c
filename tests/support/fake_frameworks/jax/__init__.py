"""A stand-in for JAX with an accelerator's plugin. FAKE_JAX holds JSON that changes its behaviour."""

import json
import os
from collections import namedtuple

import numpy

settings = json.loads(os.environ.get("FAKE_JAX", "{}"))
__version__ = settings.get("version", "0.10.2")
Device = namedtuple("Device", "platform id")
_backend = settings.get("backend", "cuda")
_devices = [Device(settings.get("platform", _backend), index) for index in range(settings.get("devices", 1))]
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
