from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Iterator

from accel_actions.probes.frameworks import LEFT, RIGHT

if TYPE_CHECKING:
    from accel_actions.probes.findings import Computation, FrameworkFacts, FrameworkRequest


def load(target: FrameworkRequest) -> FrameworkFacts:
    import torch

    build = {name: value for name, value in vars(torch.version).items() if not name.startswith("_")}
    extensions = [import_module(name).__name__ for name in target["extensions"] if find_spec(name)]
    return {"version": str(torch.__version__), "build": build, "extensions": extensions}


def compute(target: FrameworkRequest) -> Iterator[Computation]:
    import torch

    for device in _devices(target["device"]):
        yield (device, *read(torch.tensor(LEFT, device=device) @ torch.tensor(RIGHT, device=device) + 1))


def describe(target: FrameworkRequest) -> FrameworkFacts:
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
