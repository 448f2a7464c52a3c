from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT

if TYPE_CHECKING:
    from accel_actions.probes.findings import Computation, FrameworkFacts, FrameworkRequest


def load(target: FrameworkRequest) -> FrameworkFacts:
    import tensorflow as tf

    return {"version": tf.__version__, "build": getattr(tf.sysconfig, "get_build_info", dict)()}


def compute(target: FrameworkRequest) -> Iterator[Computation]:
    import tensorflow as tf

    if target["device"] == "IPU":
        yield ("IPU:0", "IPU:0", _compute_on_ipu(tf))
        return
    if target["device"] == "TPU" and tf.config.list_physical_devices("TPU"):
        _start_tpu(tf)
    left, right, one = map(tf.constant, (LEFT, RIGHT, 1.0))
    tf.config.set_soft_device_placement(False)
    for device in tf.config.list_logical_devices(target["device"]):
        with tf.device(device.name):
            result = tf.matmul(left, right) + one
        yield (_label(device.name), *read(result))


def read(tensor: Any) -> tuple[str, Any]:
    return _label(tensor.backing_device), tensor.numpy().tolist()


def _start_tpu(tf: Any) -> None:
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(os.environ.get("TPU_NAME") or "local")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)


def _compute_on_ipu(tf: Any) -> Any:
    """The strategy runs a compiled function on an IPU or raises, and hands the result back to the host."""
    from tensorflow.python import ipu

    config = ipu.config.IPUConfig()
    config.auto_select_ipus = 1
    config.configure_ipu_system()
    multiply = tf.function(lambda left, right: tf.matmul(left, right) + 1, autograph=False, jit_compile=True)
    matrices = tf.constant(LEFT), tf.constant(RIGHT)
    strategy = ipu.ipu_strategy.IPUStrategy()
    with strategy.scope():
        return strategy.run(multiply, args=matrices).numpy().tolist()


def _label(name: str) -> str:
    return name.rpartition("device:")[2]
