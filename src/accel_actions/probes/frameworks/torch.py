from __future__ import annotations

from typing import Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT, Computation, Target


def load(target: Target) -> dict[str, Any]:
    import torch

    builds = {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu")}
    return {"version": str(torch.__version__), **builds}


def compute(target: Target) -> Iterator[Computation]:
    import torch

    for device in _devices(target["device"]):
        yield (device, *read(torch.tensor(LEFT, device=device) @ torch.tensor(RIGHT, device=device) + 1))


def read(tensor: Any) -> tuple[str, Any]:
    return str(tensor.device), tensor.cpu().tolist()


def _devices(kind: str) -> list[str]:
    import torch

    if kind == "cpu":
        return [kind]
    backend = getattr(torch, kind)
    backend.init()  # raises the real reason, where is_available() would only warn
    return [f"{kind}:{index}" for index in range(backend.device_count())]
