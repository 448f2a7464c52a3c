"""The AMD GPUs that the kernel's KFD topology describes. A container sees the host's."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from accel_actions.accelerators.base import Presence
from accel_actions.system import host

_AMD = 0x1002
_HEADLESS_DISPLAY_CLASS = 0x0380
# The small GPUs inside desktop and laptop processors, which `auto` passes over.
_INTEGRATED = r"gfx(90[29c]|103[3567]|1103|115[023])"
KFD = "/dev/kfd"


class AmdGpu(NamedTuple):
    architecture: str
    memory: int  # bytes; 0 is unknown
    device_id: int
    uuid: str
    render_minor: int

    @property
    def node(self) -> Path:
        return host.path(f"/dev/dri/renderD{self.render_minor}")

    def card_says(self, attribute: str) -> str:
        return host.read(host.path(f"/sys/class/drm/renderD{self.render_minor}/device/{attribute}"))


def gpus() -> list[AmdGpu]:
    """Each partition of a card is one. Processors are nodes too, without SIMDs."""
    nodes = ((node, _properties(node)) for node in host.glob("/sys/class/kfd/kfd/topology/nodes/*"))
    return [_gpu(node, properties) for node, properties in nodes if properties.get("simd_count")]


def cards() -> list[host.PciDevice]:
    kinds = (host.ACCELERATOR_CLASS, host.DISPLAY_CLASS)
    return [card for card in host.pci_devices(_AMD) if card.base_class in kinds]


def is_integrated(architecture: str) -> bool:
    return bool(re.fullmatch(_INTEGRATED, architecture))


def presence() -> Presence:
    discrete = [gpu for gpu in gpus() if not is_integrated(gpu.architecture)]
    is_exposed = host.path(KFD).exists() and any(gpu.node.exists() for gpu in discrete)
    return Presence.of(is_exposed, discrete or any(map(_is_for_computing, cards())))


def missing_count() -> int:
    """A card that its driver has taken but could not start is missing from the topology."""
    driven = [card for card in cards() if card.link("driver") == "amdgpu" and _is_headless(card)]
    return max(0, len(driven) - len(gpus()))


def _is_headless(card: host.PciDevice) -> bool:
    return card.base_class == host.ACCELERATOR_CLASS or card.number("class") >> 8 == _HEADLESS_DISPLAY_CLASS


def _is_for_computing(card: host.PciDevice) -> bool:
    """For a card whose driver has died. A server's console and a processor's own GPU are AMD's too."""
    return card.base_class == host.ACCELERATOR_CLASS or (_is_headless(card) and not card.link("driver"))


def _properties(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)\s*$", host.read(folder / "properties"), re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def _gpu(node: Path, properties: dict[str, int]) -> AmdGpu:
    version = properties.get("gfx_target_version", 0)
    banks = sum(_properties(bank).get("size_in_bytes", 0) for bank in node.glob("mem_banks/*"))
    return AmdGpu(
        f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else "",
        banks or properties.get("local_mem_size", 0),
        properties.get("device_id", 0),
        f"GPU-{properties.get('unique_id', 0):016x}",
        properties.get("drm_render_minor", 0),
    )
