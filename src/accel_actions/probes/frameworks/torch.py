from __future__ import annotations

from importlib.util import find_spec
from typing import Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT, Computation, Target


def load(target: Target) -> dict[str, Any]:
    import torch

    builds = {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu", "maca")}
    if target["device"] == "xpu" and find_spec("intel_extension_for_pytorch"):
        import intel_extension_for_pytorch

        builds["xpu"] = builds["xpu"] or f"extension {intel_extension_for_pytorch.__version__}"
    return {"version": str(torch.__version__), **builds}


def compute(target: Target) -> Iterator[Computation]:
    import torch

    for device in _devices(target["device"]):
        yield (device, *read(torch.tensor(LEFT, device=device) @ torch.tensor(RIGHT, device=device) + 1))


def describe(target: Target) -> dict[str, Any]:
    import torch

    backend = getattr(torch, target["device"])
    return {"names": [backend.get_device_name(index) for index in range(backend.device_count())]}


def read(tensor: Any) -> tuple[str, Any]:
    return str(tensor.device), tensor.cpu().tolist()


def _devices(kind: str) -> list[str]:
    import torch

    if kind == "cpu":
        return [kind]
    backend = getattr(torch, kind)
    if hasattr(backend, "init"):
        backend.init()  # raises the real reason, where is_available() would only warn
    return [f"{kind}:{index}" for index in range(backend.device_count())]
