"""pip's options, from arguments and requirements files."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Dict, Iterator, List, NoReturn, Sequence

from accel_actions.errors import BadInput
from accel_actions.job import Job

Options = Dict[str, List[str]]  # by long name; a switch that is on has an empty list

WITH_VALUE = {
    "requirement": "-r",
    "constraint": "-c",
    "editable": "-e",
    "index-url": "-i",
    "find-links": "-f",
    "config-settings": "-C",
    **dict.fromkeys(("extra-index-url", "trusted-host", "only-binary", "no-binary", "build-constraint"), ""),
    **dict.fromkeys(("cert", "client-cert", "proxy", "timeout", "retries"), ""),
}
SWITCHES = {
    "upgrade": "-U",
    "quiet": "-q",
    "verbose": "-v",
    **dict.fromkeys(("pre", "no-deps", "no-index", "no-build-isolation", "require-hashes", "force-reinstall"), ""),
    **dict.fromkeys(("no-cache-dir", "break-system-packages"), ""),
}


@dataclass
class Arguments:
    requirements: list[str] = field(default_factory=list)
    options: Options = field(default_factory=dict)
    only_pip: list[str] = field(default_factory=list)  # what uv could not be told


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput("packages or install-args", message)


def parse_arguments(arguments: Sequence[str]) -> Arguments:
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for name, short in WITH_VALUE.items():
        parser.add_argument(*filter(None, (f"--{name}", short)), dest=name, action="append")
    for name, short in SWITCHES.items():
        parser.add_argument(*filter(None, (f"--{name}", short)), dest=name, action="store_const", const=[])
    options, rest = parser.parse_known_args(arguments)
    unknown = [word for word in rest if word.startswith("-")]
    return Arguments([word for word in rest if word not in unknown], vars(options), unknown)


def asks_for_packages(arguments: Sequence[str]) -> bool:
    parsed = parse_arguments(arguments)
    return bool(parsed.requirements or parsed.only_pip or {"requirement", "editable"} & set(parsed.options))


def file_lines(file: str, job: Job, seen: set[str] | None = None) -> Iterator[Arguments]:
    """The lines of a requirements file and of the files that it includes, in order."""
    seen = set() if seen is None else seen
    if "://" in file:
        yield Arguments(only_pip=["a requirements file at a URL"])
        return
    if os.path.realpath(file) in seen:
        return
    seen.add(os.path.realpath(file))
    for line in _logical_lines(file, job):
        if not line.startswith("-"):
            requirement = re.split(r"\s+--", line)[0]
            # To pip, one hash makes them all required.
            hashes = re.findall(r"\s--hash[=\s]+\w+:(\w+)", line)
            options = {"hash": hashes, "require-hashes": []} if hashes else {}
            yield Arguments([requirement] if line else [], options, re.findall(r"\s(--(?!hash)[\w-]+)", line))
            continue
        try:
            parsed = parse_arguments(shlex.split(line))
        except (ValueError, BadInput):
            raise BadInput("requirements", f"cannot read the line {line!r} of {file}") from None
        for place in parsed.options.get("find-links", ()):
            if not any(map(is_reachable, (place, os.path.join(os.path.dirname(file), place)))):
                parsed.only_pip.append(f"the missing folder {place}")
        yield parsed
        for kind in ("requirement", "constraint"):
            for included in parsed.options.get(kind, ()):
                beside = included if "://" in included else os.path.join(os.path.dirname(file), included)
                for inner in file_lines(beside, job, seen):
                    yield inner if kind == "requirement" else replace(inner, requirements=[])


def is_reachable(place: str) -> bool:
    """pip passes over a folder of links that is not there, where uv would stop."""
    return "://" in place or os.path.exists(place)


def _logical_lines(file: str, job: Job) -> Iterator[str]:
    try:
        data = Path(file).read_bytes()
    except OSError as error:
        raise BadInput("requirements", f"cannot read {file}: {error.strerror}", "files in the checkout") from None
    text = "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())
    for line in re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", "").split("\n"):
        yield re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: job.get(name[1]) or name[0], line).strip()
