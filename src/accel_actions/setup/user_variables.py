"""The `env` input."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Sequence

from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.options import Kind

_ACCEPTS = "NAME=value, one a line"
# A name that ends in PATH proves nothing: CUDA_PATH and TPU_LIBRARY_PATH each hold one place.
_SEARCH_PATHS = re.compile(
    r"(C|MAN|INFO|NLS|CLASS|PYTHON|MYPY|(LD_)?LIBRARY_|LD_RUN_|(C|CPLUS|OBJC)_INCLUDE_|PKG_CONFIG_|NODE_|FI_PROVIDER_|"
    r"CMAKE_(PREFIX|MODULE|LIBRARY|INCLUDE|PROGRAM)_)?PATH|LD_PRELOAD|OCL_ICD_FILENAMES|XDG_(DATA|CONFIG)_DIRS"
)
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})", re.ASCII)
_STARTS_AS_A_PATH = re.compile(r"(~|\$[A-Za-z_]\w*|\$\{\w+\})/")
_LOADERS_OWN = ("ORIGIN", "LIB", "PLATFORM")


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str
    expands: bool = False
    prepends: bool = False


def _parse(text: str) -> tuple[Assignment, ...]:
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return tuple(_assignment(line, number) for number, line in lines if line and not line.startswith("#"))


def _assignment(line: str, number: int) -> Assignment:
    """No message shows the line, which may hold a secret."""
    found = re.fullmatch(r"(?:export\s+)?([A-Za-z_]\w*)\s*=(\s*([^\0]*))", line, re.ASCII)
    if not found:
        raise BadInput("env", f"line {number} is not NAME=value", _ACCEPTS)
    name, after_sign, value = found.groups()
    if name.upper() == "NODE_OPTIONS":
        raise BadInput("env", "GitHub does not let a step export NODE_OPTIONS")
    quote = value[0] if re.fullmatch(r"\"[^\"]*\"|'[^']*'", value) else ""
    if quote:
        value = value[1:-1]
    elif re.search(r"\s#", after_sign):
        raise BadInput("env", f"line {number} ends in a comment", "lines without one; quote a value that holds ' #'")
    elif re.search(r"\s[A-Za-z_]\w*=", value, re.ASCII):
        raise BadInput("env", f"line {number} looks like two assignments", f"{_ACCEPTS}; quote a value that is one")
    itself = rf"\$(?:{name}\b|\{{{name}(?::?-|:\+:?\$(?:{name}|\{{{name}\}}):?)?\}})"
    if value and (_SEARCH_PATHS.fullmatch(name) or (name.endswith(("PATH", "DIRS")) and re.search(itself, value))):
        return Assignment(name, re.sub(itself, os.pathsep, value), expands=True, prepends=True)
    if quote != "'" and re.search(rf"\${name}\b|\${{{name}[}}:]", value):
        raise BadInput("env", f"${name} would not be expanded", f"whole values; ${{{{ env.{name} }}}} gives the old")
    return Assignment(name, value, expands=quote != "'" and bool(_STARTS_AS_A_PATH.match(value)))


ASSIGNMENTS = Kind(_ACCEPTS, _parse, empty=(), is_list=True)


def with_earlier(assignments: Sequence[Assignment], job: Job) -> list[Assignment]:
    """What an earlier call's `env` set must win over the vendor in this call too, at the value that it has by now."""
    earlier = [Assignment(name, job.get(name)) for name in job.state.env_names if name in job.variables]
    earlier += [Assignment(name, value, expands=True, prepends=True) for name, value in job.state.env_folders]
    merged: list[Assignment] = []
    for new in (*earlier, *assignments):
        merged = [old for old in merged if old != new and (new.prepends or old.name != new.name)]
        merged.append(new)
    return merged


def apply(assignments: Sequence[Assignment], job: Job, *, is_final: bool = False) -> None:
    """A value may name a variable that setup has yet to set, such as CUDA_HOME. It waits until it `is_final`."""
    for assignment in assignments:
        name = assignment.name
        parts = re.split(r":(?![^{]*\})", assignment.value) if assignment.prepends else [assignment.value]
        values = []
        for part in parts:
            try:
                values.append(_expanded(part, job) if assignment.expands else part)
            except KeyError as unset:
                if is_final:
                    problem = f"{name} uses ${unset.args[0]}, which is not set"
                    raise BadInput("env", problem, "values that use the job's own variables") from None
        if assignment.prepends:
            job.prepend(name, *filter(None, os.pathsep.join(values).split(os.pathsep)))
        elif values and name != "PATH":
            job.set(name, values[0])


def _expanded(text: str, job: Job) -> str:
    def value_of(found: re.Match[str]) -> str:
        name, otherwise = found[1] or found[2], found[3]
        if job.get(name):
            return job.get(name)
        if name in _LOADERS_OWN:
            return found[0]
        if otherwise is None:
            raise KeyError(name)
        return _expanded(otherwise, job)

    home = job.get("HOME") or os.path.expanduser("~")
    return re.sub("^~(?=/|$)", lambda _: home, _REFERENCE.sub(value_of, text))
