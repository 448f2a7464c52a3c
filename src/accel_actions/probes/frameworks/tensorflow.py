from __future__ import annotations

import os
from typing import Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT, Computation, Target


def load(target: Target) -> dict[str, Any]:
    import tensorflow as tf

    return {"version": tf.__version__, **getattr(tf.sysconfig, "get_build_info", dict)()}


def compute(target: Target) -> Iterator[Computation]:
    import tensorflow as tf

    kind = target["device"]
    if kind in _START:
        _START[kind](tf)
    tf.config.set_soft_device_placement(False)

    def multiply() -> Any:
        return tf.matmul(tf.constant(LEFT), tf.constant(RIGHT)) + 1

    devices = tf.config.list_logical_devices(kind)
    for device in devices[:1] if kind == "IPU" else devices:  # it lists IPUs beyond the one that was configured
        with tf.device(device.name):
            # TPUs and IPUs run compiled programs. Compiling for a GPU would need ptxas, which the job may not.
            result = tf.function(multiply, autograph=False, jit_compile=True)() if kind in _START else multiply()
        yield (_label(device.name), *read(result))


def read(tensor: Any) -> tuple[str, Any]:
    return _label(tensor.backing_device), tensor.numpy().tolist()


def _start_tpu(tf: Any) -> None:
    if tf.config.list_physical_devices("TPU"):
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(os.environ.get("TPU_NAME") or "local")
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)


def _start_ipu(tf: Any) -> None:
    from tensorflow.python import ipu

    config = ipu.config.IPUConfig()
    config.auto_select_ipus = 1
    config.configure_ipu_system()


_START = {"TPU": _start_tpu, "IPU": _start_ipu}


def _label(name: str) -> str:
    return name.rpartition("device:")[2]
