"""The `env` input."""

from __future__ import annotations

import os
import re
from typing import Mapping

from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.options import Kind

_ACCEPTS = "NAME=value, one a line"


def _parse(text: str) -> dict[str, str]:
    variables = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        found = re.fullmatch(r"(?:export\s+)?([A-Za-z_]\w*)\s*=\s*([^\0]*)", line, re.ASCII)
        if not found:
            raise BadInput("env", f"line {number} is not NAME=value", _ACCEPTS)  # its text may be a secret
        name, value = found.groups()
        if name.upper() == "NODE_OPTIONS":
            raise BadInput("env", "GitHub does not let a step export NODE_OPTIONS")
        if name != "PATH" and re.search(rf"\${name}\b|\${{{name}[}}:]", value):
            raise BadInput(
                "env", f"${name} would not be expanded", f"whole values; ${{{{ env.{name} }}}} gives the old"
            )
        quoted = re.fullmatch(r"\"([^\"]*)\"|'([^']*)'", value)
        variables[name] = value[1:-1] if quoted else value
    return variables


VARIABLES = Kind(_ACCEPTS, _parse, empty={}, is_list=True)


def with_earlier(variables: Mapping[str, str], job: Job) -> dict[str, str]:
    """What an earlier setup call's `env` set must win over the vendor in this call too."""
    merged = {**{name: job.get(name) for name in job.recall("ENV_NAMES").split()}, **variables}
    job.remember("ENV_NAMES", " ".join(name for name in merged if name != "PATH"))
    return merged


def apply(variables: Mapping[str, str], job: Job) -> None:
    for name, value in variables.items():
        if name == "PATH":  # a runner can only add to the front of it
            job.prepend(name, *(entry for entry in value.split(os.pathsep) if entry not in ("$PATH", "${PATH}")))
        else:
            job.set(name, value)
