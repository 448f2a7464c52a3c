"""A stand-in for TensorFlow. FAKE_TENSORFLOW holds JSON that changes its behaviour."""

import json
import os
from contextlib import contextmanager
from types import SimpleNamespace

import numpy

settings = json.loads(os.environ.get("FAKE_TENSORFLOW", "{}"))
__version__ = "2.19.1"
_current, _started = ["/device:CPU:0"], []


def _devices(kind):
    is_plugged_in = kind != "TPU" or os.path.isfile(os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", ""))
    count = settings.get("devices", 1) if kind == settings.get("kind") and is_plugged_in else 0
    return [SimpleNamespace(name=f"/device:{kind}:{index}") for index in range(count)]


sysconfig = SimpleNamespace(get_build_info=lambda: settings.get("build", {}))
config = SimpleNamespace(
    list_physical_devices=_devices,
    list_logical_devices=_devices,
    set_soft_device_placement=bool,
    experimental_connect_to_cluster=str,
)
distribute = SimpleNamespace(cluster_resolver=SimpleNamespace(TPUClusterResolver=str))
tpu = SimpleNamespace(experimental=SimpleNamespace(initialize_tpu_system=_started.append))


@contextmanager
def device(name):
    assert _started or "TPU" not in name, "the TPU system is not initialised"
    _current.append(name)
    yield
    _current.pop()


class Tensor:
    def __init__(self, values):
        self.values, self.backing_device = values, _current[-1]

    def __add__(self, other):
        return Tensor(self.values + getattr(other, "values", other))

    def numpy(self):
        return self.values


def constant(value):
    return Tensor(numpy.array(value) if isinstance(value, list) else value)


def matmul(left, right):
    return Tensor(left.values @ right.values)


def function(body, **options):
    return body
