"""A stand-in for Paddle's CPU build with a plugin. FAKE_PADDLE holds JSON that changes its behaviour."""

import json
import os
from types import SimpleNamespace

import numpy

settings = json.loads(os.environ.get("FAKE_PADDLE", "{}"))
__version__ = "3.3.0"
_kind, _count = settings.get("plugin", "metax_gpu"), settings.get("devices", 1)
_current = ["cpu"]
device = SimpleNamespace(
    get_all_custom_device_type=lambda: [_kind] if _count else [],
    get_available_custom_device=lambda: [_kind] if _count == 1 else [f"{_kind}:{index}" for index in range(_count)],
)
is_compiled_with_cuda = is_compiled_with_rocm = bool
set_device = _current.append


class Place(str):
    def is_custom_place(self):
        return self != "cpu"

    def custom_device_type(self):
        return self.partition(":")[0]

    def custom_device_id(self):
        return int(self.partition(":")[2])


class Tensor:
    def __init__(self, values):
        self.values, self.place = values, Place(settings.get("runs_on", _current[-1]))

    def __add__(self, number):
        return Tensor(self.values + number)

    def numpy(self):
        return self.values


def to_tensor(rows):
    return Tensor(numpy.array(rows))


def matmul(left, right):
    return Tensor(left.values @ right.values)
