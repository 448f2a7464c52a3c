"""What a wheel says that it is built for, as in `+cu12torch2.8cxx11abiTRUE`. Each vendor reads its own spellings."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from accel_actions.accelerators import ACCELERATORS
from accel_actions.accelerators.cpu import Cpu
from accel_actions.versions import Numbers, dotted, numbers
from accel_actions.wheels.wheel import Wheel

_TORCH = re.compile(r"(?<![a-z])(?:(?:py)?torch|pt)\.?(\d\d?\.\d+(?:\.\d\d?(?!\d))?|\d{2,3}(?!\d))(\.?andhigher)?")
_ABI = re.compile(r"(pre\.?)?cxx11(?:\.?abi)?\.?(false|0)?")
_COMMIT_OR_DATE = re.compile(r"git|dirty|local|(g|git)?[0-9a-f]{6,}|\d+")
_OWN_VERSION = re.compile(r"(?<![^-_/])v?\d+(\.\d+)*")
ABI_NAMES = {True: "the C++11 ABI", False: "the old C++ ABI"}


@dataclass(frozen=True)
class Marks:
    sdks: dict[str, Numbers] = field(default_factory=dict)  # by vendor; () where the mark has no version
    torch: Numbers = ()
    torch_or_newer: bool = False
    cxx11_abi: bool | None = None

    def __bool__(self) -> bool:
        return bool(self.sdks or self.needs_torch)

    def __str__(self) -> str:
        torch = f"torch {dotted(self.torch)}{' or newer' * self.torch_or_newer}" if self.torch else ""
        abi = "" if self.cxx11_abi is None else ABI_NAMES[self.cxx11_abi]
        return ", ".join(filter(None, (self.sdk_text, torch, abi)))

    @property
    def sdk_text(self) -> str:
        return " and ".join(f"{name} {dotted(version)}".strip() for name, version in self.sdks.items())

    @property
    def needs_torch(self) -> bool:
        return bool(self.torch) or self.cxx11_abi is not None

    @property
    def is_cpu_build(self) -> bool:
        return set(self.sdks) == {Cpu.name}


def marks_of(wheel: Wheel) -> Marks:
    """Its label says whatever its own name leaves out."""
    return _combined(wheel.local_version, wheel.label)


def has_unknown_mark(wheel: Wheel) -> bool:
    """Such as the mark of a vendor that we do not know."""
    parts = wheel.local_version.split(".") if wheel.local_version else []
    return not marks_in(wheel.local_version) and not all(map(_COMMIT_OR_DATE.fullmatch, parts))


@lru_cache(maxsize=None)
def marks_in(text: str) -> Marks:
    text = as_local_version(text)
    sdks = {name: vendor.builds.read_mark(text) for name, vendor in ACCELERATORS.items()}
    torch, abi = _TORCH.search(text), _ABI.search(text)
    return Marks(
        {name: version for name, version in sdks.items() if version is not None},
        _torch_release(torch[1]) if torch else (),
        bool(torch and torch[2]),
        not any(abi.groups()) if abi else None,
    )


def marks_in_label(label: str) -> Marks:
    """The first version that stands alone is the release's own: `tool-gpu-1.2` is not built for a version 1.2."""
    return marks_in(_OWN_VERSION.sub("", label, count=1))


def words_besides_marks(label: str) -> list[str]:
    own = _OWN_VERSION.search(label)
    head, tail = (label[: own.end()], label[own.end() :]) if own else (label, "")
    joined = head + re.sub(r"(?<=[a-z])[-_](?=\d)", ".", tail)  # a later version belongs to the word before it
    return [word for word in re.split("[-_+/]", joined) if not marks_in(word)]


def as_local_version(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", ".", text.lower()).strip(".")


@lru_cache(maxsize=None)
def _combined(local_version: str, label: str) -> Marks:
    own, labelled = marks_in(local_version), marks_in_label(label)
    torch = own if own.needs_torch else labelled
    return Marks(own.sdks or labelled.sdks, torch.torch, torch.torch_or_newer, torch.cxx11_abi)


def _torch_release(digits: str) -> Numbers:
    """With no dot, `28` is 2.8 and `210` is 2.10."""
    return numbers(digits) if "." in digits else (int(digits[0]), int(digits[1:]))
