from __future__ import annotations

import re
from typing import Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT, Computation, Target


def load(target: Target) -> dict[str, Any]:
    import paddle

    return {
        "version": paddle.__version__,
        "is_cuda_build": paddle.is_compiled_with_cuda(),
        "is_rocm_build": paddle.is_compiled_with_rocm(),
        "custom_devices": paddle.device.get_all_custom_device_type() or [],
    }


def compute(target: Target) -> Iterator[Computation]:
    import paddle

    for device in _devices(target["device"]):
        paddle.set_device(device)
        yield (device, *read(paddle.matmul(paddle.to_tensor(LEFT), paddle.to_tensor(RIGHT)) + 1))


def read(tensor: Any) -> tuple[str, Any]:
    return re.sub(r"^\w*Place\((.*)\)$", r"\1", str(tensor.place)), tensor.numpy().tolist()


def _devices(kind: str) -> list[str]:
    import paddle

    if kind == "cpu":
        return [kind]
    return [f"{kind}:{index}" for index in range(paddle.device.cuda.device_count())]
