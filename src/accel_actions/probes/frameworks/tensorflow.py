from __future__ import annotations

from typing import Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT, Computation, Target


def load(target: Target) -> dict[str, Any]:
    import tensorflow as tf

    return {"version": tf.__version__, **getattr(tf.sysconfig, "get_build_info", dict)()}


def compute(target: Target) -> Iterator[Computation]:
    import tensorflow as tf

    tf.config.set_soft_device_placement(False)
    for device in tf.config.list_logical_devices(target["device"]):
        with tf.device(device.name):
            result = tf.matmul(tf.constant(LEFT), tf.constant(RIGHT)) + 1
        yield (_label(device.name), *read(result))


def read(tensor: Any) -> tuple[str, Any]:
    return _label(tensor.backing_device), tensor.numpy().tolist()


def _label(name: str) -> str:
    return name.rpartition("device:")[2]
