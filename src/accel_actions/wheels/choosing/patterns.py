"""The items of the `wheels` input: requirements and file globs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Iterable

from packaging.utils import canonicalize_name

from accel_actions.errors import BadInput
from accel_actions.options import without_comments
from accel_actions.wheels.wheel import Wheel

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_ACCEPTS = "project names, requirements or file globs, such as jaxlib, jax>=0.3 or *.whl"
# Commas and spaces part two items, except around an operator or in brackets: `jax >= 0.3, <0.5 jaxlib` has two.
_BETWEEN_ITEMS = re.compile(r"(?<![<>=\s,])[\s,]+(?=[\w*?])(?![^\[]*\])")


@dataclass(frozen=True)
class WheelPattern:
    text: str
    project: str = ""  # empty for a glob
    requirement: Requirement | None = None  # only where there is more than a name

    def matches(self, wheel: Wheel) -> bool:
        if self.project:
            return self.project == wheel.project
        return any(fnmatchcase(name.lower(), self.text.lower()) for name in (wheel.source, wheel.file_name))

    def names_in_full(self, wheel: Wheel) -> bool:
        return self.text.lower() in (wheel.source.lower(), wheel.file_name.lower())

    def is_exact_for(self, wheel: Wheel) -> bool:
        pins_version = self.requirement and re.search(r"==[^*,]*(,|$)", str(self.requirement.specifier))
        return bool(pins_version) or self.names_in_full(wheel)

    def applies(self, markers: dict[str, str]) -> bool:
        try:
            return not (self.requirement and self.requirement.marker) or self.requirement.marker.evaluate(markers)
        except (ValueError, KeyError) as error:
            raise BadInput("wheels", f"cannot evaluate {self.text!r}", evidence=[str(error)]) from None

    def objection(self, wheel: Wheel) -> str:
        if self.requirement and not self.requirement.specifier.contains(wheel.version, prereleases=True):
            return f"it does not satisfy {self.text}"
        return ""

    @property
    def admits_prereleases(self) -> bool:
        return not self.project or bool(self.requirement and self.requirement.specifier.prereleases)


def parse_patterns(lines: Iterable[str]) -> list[WheelPattern]:
    texts: list[str] = []
    for line in lines:
        uncommented = re.sub("%2[Bb]", "+", without_comments(line).strip(", \t"))  # as copied from an address
        texts += [uncommented] if ";" in uncommented else _BETWEEN_ITEMS.split(uncommented)
    patterns = [_parse_item(text) for text in dict.fromkeys(texts) if text]
    if not patterns:
        raise BadInput("wheels", "it names no wheel", _ACCEPTS)
    return patterns


def _parse_item(text: str) -> WheelPattern:
    if re.fullmatch(r"[\w.+!*?\[\]-]+", text) and re.search(r"[*?]|\.whl$", text):
        return WheelPattern(text)
    if re.fullmatch(r"[A-Za-z0-9][\w.-]*", text):
        return WheelPattern(text, canonicalize_name(text))
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise BadInput("wheels", f"cannot use {text!r}", _ACCEPTS) from None
    if requirement.url or requirement.extras:
        raise BadInput("wheels", f"{text!r} has a URL or extras, which belong in setup's packages", _ACCEPTS)
    return WheelPattern(text, canonicalize_name(requirement.name), requirement)
