"""Turns `packages` lines, as people type them, into pip's arguments."""

from __future__ import annotations

import os
import re
import shlex
from typing import Iterable

from accel_actions.errors import BadInput
from accel_actions.options import without_comments

_OPERATOR = r"(?:[<>]=?|[=!~]=)"
_WHEEL = re.compile(r"(?P<path>.*\.whl)(?P<extras>\[[^\]]*\])?")


def arguments_from(lines: Iterable[str], input_name: str) -> list[str]:
    arguments = []
    for line in lines:
        text = without_comments(re.sub(r"\\$", "", line)).strip()
        try:
            arguments += _split(text)
        except ValueError as error:
            raise BadInput(input_name, f"cannot read {text!r}: {error}") from None
    return arguments


def _split(line: str) -> list[str]:
    if not line or os.path.exists(line):
        return [line] if line else []
    if line[0] not in "-'\"" and re.search(r";\s*[('\"a-z]", line) and not re.search(r"\s['\"][^;]*;", line):
        return [line]  # an environment marker has spaces and quotes of its own
    line = re.sub(r"\s*\[[\w\s,.-]*\]", lambda extras: re.sub(r"\s", "", extras[0]), line)
    line = re.sub(rf"\s*({_OPERATOR}|,(?=\s*{_OPERATOR}))\s*", r"\1", line)
    line = re.sub(r"\s+@\s+", "@", line)
    words = shlex.split(line)
    return [part for previous, word in zip(["", *words], words) for part in _split_at_commas(word, previous)]


def _split_at_commas(word: str, previous: str) -> list[str]:
    """`numpy, scipy` is two requirements; `a[b,c]`, `a>1,<2` and an option's value are one."""
    if "/" in word or ";" in word or word.startswith("-") or previous.startswith("-"):
        return [word.rstrip(",")]
    return [part for part in re.split(r",(?![^\[]*\])(?=[A-Za-z]|$)", word) if part]


def split_wheel(argument: str) -> tuple[str, str] | None:
    """The path or glob, and the extras, of an argument that names local wheels."""
    found = _WHEEL.fullmatch(argument)
    if not found or "://" in argument or "@" in argument.split("/")[0]:
        return None
    return found["path"], found["extras"] or ""
