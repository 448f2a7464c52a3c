"""Reads the `env` input. People paste it from shells and Dockerfiles, so what we would read otherwise is refused."""

from __future__ import annotations

import os
import re

from accel_actions.errors import BadInput
from accel_actions.options import Kind
from accel_actions.state import Assignment

_ACCEPTS = "NAME=value, one a line"
REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)(?::?-([^{}]*))?\})", re.ASCII)
# In the middle of a word, or in lower case, a dollar is more likely part of a password.
_MEANT_TO_EXPAND = re.compile(r"^~(/|$)|\$\{|(^|[\s=:,;/]|-[IL])\$([A-Z][A-Z0-9_]+\b|\w+/)", re.ASCII)
# A name that ends in PATH proves nothing: CUDA_PATH and TPU_LIBRARY_PATH each hold one place.
_SEARCH_PATHS = re.compile(
    r"(C|MAN|INFO|NLS|CLASS|PYTHON|MYPY|(LD_)?LIBRARY_|LD_RUN_|(C|CPLUS|OBJC)_INCLUDE_|PKG_CONFIG_|NODE_|FI_PROVIDER_|"
    r"CMAKE_(PREFIX|MODULE|LIBRARY|INCLUDE|PROGRAM)_)?PATH|LD_PRELOAD|OCL_ICD_FILENAMES|XDG_(DATA|CONFIG)_DIRS"
)
_UNCLEAR_WITHOUT_QUOTES = {
    r"\s#": "ends in a comment",
    r"\S\s+[A-Za-z_]\w*=": "looks like two assignments",
    r"\\([; ]|$)": "has a shell's backslash",
}


def _parse(text: str) -> tuple[Assignment, ...]:
    lines = [(number, line) for number, line in enumerate(map(str.strip, text.split("\n")), start=1) if line]
    return tuple(item for number, line in lines if line[0] != "#" for item in _assignments(line, number))


def _assignments(line: str, number: int) -> list[Assignment]:
    def refused(reason: str) -> BadInput:  # it never shows the line, which may hold a secret
        return BadInput("env", f"line {number} {reason}", f"{_ACCEPTS}; a value in single quotes is taken as it is")

    found = re.fullmatch(r"(?:export\s+)?([A-Za-z_]\w*)\s*=(\s*([^\0]*))", line, re.ASCII)
    if not found:
        raise refused("is not NAME=value")
    name, after_sign, value = found.groups()
    if name.upper() == "NODE_OPTIONS":
        raise BadInput("env", "GitHub does not let a step export NODE_OPTIONS")
    if re.fullmatch(r"'(?!.*'\s+(#|\w+=)).*'", value, re.DOTALL):
        return [Assignment(name, value[1:-1], "front" if _SEARCH_PATHS.fullmatch(name) and value[1:-1] else "whole")]
    if re.fullmatch(r'"[^"]*"', value):
        value = value[1:-1]
    else:
        for pattern, reason in _UNCLEAR_WITHOUT_QUOTES.items():
            if re.search(pattern, after_sign, re.ASCII):
                raise refused(reason)

    itself = rf"\$(?:{name}\b|\{{{name}(?::?-|:\+[:\"]*\$(?:{name}|\{{{name}\}})[:\"]*)?\}})"
    front, *back = re.split(itself, value)
    if re.search(r"\$[({]|`.+`", REFERENCE.sub("", "".join([front, *back]))):
        raise refused("needs a shell to work out its value")
    if value and (_SEARCH_PATHS.fullmatch(name) or (back and name.endswith(("PATH", "DIRS")))):
        if name == "PATH":  # a runner only adds to its front
            front, back = os.pathsep.join([front, *back]), []
        ends = [Assignment(name, front, "front", True), Assignment(name, os.pathsep.join(back), "back", True)]
        return [end._replace(value=end.value.replace('"', "")) for end in ends if end.value]
    if re.search(rf"\${name}\b|\${{{name}[}}:]", value):
        raise BadInput("env", f"${name} would not be expanded", f"whole values; ${{{{ env.{name} }}}} gives the old")
    return [Assignment(name, value, "whole", bool(_MEANT_TO_EXPAND.search(value)))]


ASSIGNMENTS = Kind(_ACCEPTS, _parse, empty=(), is_list=True)
