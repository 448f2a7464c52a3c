"""A stand-in for Keras on TensorFlow, which outside a distribution strategy computes on the CPU."""

from types import SimpleNamespace

import tensorflow as tf

__version__ = "3.12.0"
backend = SimpleNamespace(backend=lambda: "tensorflow")
ops = SimpleNamespace(
    convert_to_tensor=lambda rows, dtype: tf.constant(rows), matmul=tf.matmul, add=lambda left, right: left + right
)
