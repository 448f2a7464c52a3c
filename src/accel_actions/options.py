"""Typed options, from which flags, manifests and input tables are all made."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from dataclasses import dataclass
from typing import Any, Callable, Mapping, TypeVar

from accel_actions.errors import BadInput

OptionsT = TypeVar("OptionsT")


@dataclass(frozen=True)
class Kind:
    """How an input's text is read. `parse` raises ValueError or KeyError; no text at all gives `empty`."""

    accepts: str
    parse: Callable[[str], Any]
    empty: Any = None
    is_list: bool = False


@dataclass(frozen=True)
class Input:
    help: str
    kind: Kind
    default: str = ""
    local_default: str | None = None  # outside GitHub, where that differs
    manifest_default: str | None = None  # an expression that only the runner can fill in
    may_be_empty: bool = True
    is_token: bool = False  # masked, and taken from GITHUB_TOKEN or GH_TOKEN when it is not given
    flag_only: bool = False
    is_hidden: bool = False  # nobody gives it: a manifest always passes its `manifest_default`


def option(help: str, kind: Kind, default: str = "", **details: Any) -> Any:
    return dataclasses.field(metadata={"input": Input(help, kind, default, **details)})


def same_as(options: Any, name: str) -> Any:
    """Declares a field that is another command's input, perhaps under a new name."""
    return dataclasses.field(metadata={"input": inputs_of(options)[name]})


def inputs_of(options: Any) -> dict[str, Input]:
    """A field that would be a keyword ends in an underscore."""
    return {field.name.rstrip("_").replace("_", "-"): field.metadata["input"] for field in dataclasses.fields(options)}


def input_variable(name: str) -> str:
    """Where a manifest puts an input. It has no hyphen, because sh drops such variables."""
    return "ACCEL_INPUT_" + name.upper().replace("-", "_")


def parse_options(options: Callable[..., OptionsT], given: Mapping[str, str], *, local: bool = True) -> OptionsT:
    return options(*(_parse_input(name, spec, given.get(name), local) for name, spec in inputs_of(options).items()))


def _parse_input(name: str, spec: Input, given: str | None, local: bool) -> Any:
    text = (given or "").lstrip("\ufeff").strip()
    if given is not None and not text and not spec.may_be_empty:
        raise BadInput(name, "it is empty, perhaps from a mistyped expression", spec.kind.accepts)
    text = text or (spec.local_default if local and spec.local_default is not None else spec.default)
    if not text:
        return spec.kind.empty
    try:
        return spec.kind.parse(text)
    except (ValueError, KeyError):
        raise BadInput(name, f"cannot use {text!r}", spec.kind.accepts) from None


def split_lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.splitlines() if line.strip())


def without_comments(text: str) -> str:
    """A # within a word, as in a URL's `#subdirectory=`, starts none."""
    return re.sub(r"(^|\s)#.*", "", text)


def split_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^\s,]+", without_comments(text))))


def choice(*names: str, aliases: Mapping[str, str] | None = None) -> Kind:
    known = {**{name: name for name in names}, **(aliases or {})}
    return Kind(f"one of {', '.join(names)}", lambda text: known[text.lower()], empty="")


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _seconds(text: str) -> float:
    seconds = float(re.sub(r"\s*s(ec(ond)?s?)?$", "", text.lower()))
    if not math.isfinite(seconds) or seconds < 0:
        raise ValueError(text)
    return seconds


def _time_limit(text: str) -> float:
    if not _seconds(text):
        raise ValueError(text)
    return _seconds(text)


_BOOLEANS = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}

BOOLEAN = Kind("true or false", lambda text: _BOOLEANS[text.lower()], empty=False)
COUNT = Kind("a whole number, 1 or more", _count, empty=0)
SECONDS = Kind("a number of seconds, such as 30", _seconds, empty=0.0)
TIME_LIMIT = Kind("a number of seconds above 0", _time_limit)
TEXT = Kind("text", str, empty="")
LINES = Kind("a list, one item a line", split_lines, empty=(), is_list=True)
NAMES = Kind("a list of names", split_names, empty=(), is_list=True)
ABSOLUTE_PATH = Kind("a path", lambda text: os.path.abspath(os.path.expanduser(text)), empty="")
