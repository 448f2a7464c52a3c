"""Stands behind the Keras backends that only ever use the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT

if TYPE_CHECKING:
    from accel_actions.probes.findings import Computation, FrameworkFacts, FrameworkRequest


def load(target: FrameworkRequest) -> FrameworkFacts:
    import numpy

    return {"version": numpy.__version__}


def compute(target: FrameworkRequest) -> Iterator[Computation]:
    import numpy

    yield ("cpu", "cpu", (numpy.array(LEFT) @ numpy.array(RIGHT) + 1).tolist())


def read(tensor: Any) -> tuple[str, Any]:
    import keras

    return "cpu", keras.ops.convert_to_numpy(tensor).tolist()
