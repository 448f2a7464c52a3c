"""pip's options, from arguments, requirements files, its configuration files and PIP_* variables."""

from __future__ import annotations

import argparse
import configparser
import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, Iterator, List, NoReturn, Sequence

from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job

Options = Dict[str, List[str]]  # by long name; a switch that is on has an empty list

_WITH_VALUE = {
    "requirement": "-r",
    "constraint": "-c",
    "editable": "-e",
    "index-url": "-i",
    "find-links": "-f",
    "config-settings": "-C",
    **dict.fromkeys(("extra-index-url", "trusted-host", "only-binary", "no-binary", "build-constraint"), ""),
    **dict.fromkeys(("cert", "client-cert", "proxy", "timeout", "retries"), ""),
}
_SWITCHES = {
    "upgrade": "-U",
    "quiet": "-q",
    "verbose": "-v",
    **dict.fromkeys(("pre", "no-deps", "no-index", "no-build-isolation", "require-hashes", "force-reinstall"), ""),
    **dict.fromkeys(("no-cache-dir", "break-system-packages"), ""),
}
# Settings that change what pip installs and that uv has no match for. Its other settings are cosmetic.
_ONLY_PIP = re.compile(
    r"prefer-binary|use-deprecated|ignore-(requires-python|installed)|upgrade-strategy|keyring-provider|"
    r"uploaded-prior-to|all-releases|only-final|(global|build)-option|no-build-isolation|requirement|editable"
)
_SPELLINGS = {"default-timeout": "timeout", "no-dependencies": "no-deps", "pypi-url": "index-url"}
_SINGLE_VALUED = ("index-url", "cert", "client-cert", "proxy", "timeout", "retries")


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
    for name, short in _WITH_VALUE.items():
        parser.add_argument(*filter(None, (f"--{name}", short)), dest=name, action="append")
    for name, short in _SWITCHES.items():
        parser.add_argument(*filter(None, (f"--{name}", short)), dest=name, action="store_const", const=[])
    options, rest = parser.parse_known_args(arguments)
    unknown = [word for word in rest if word.startswith("-")]
    return Arguments([word for word in rest if word not in unknown], vars(options), unknown)


def asks_for_packages(arguments: Sequence[str]) -> bool:
    parsed = parse_arguments(arguments)
    return bool(parsed.requirements or parsed.only_pip or {"requirement", "editable"} & set(parsed.options))


def option_lines(file: str, job: Job, seen: set[str] | None = None) -> Iterator[Arguments]:
    """The options in a requirements file and in the files that it includes, in order."""
    seen = set() if seen is None else seen
    if "://" in file:
        yield Arguments(only_pip=["a requirements file at a URL"])
        return
    if os.path.realpath(file) in seen:
        return
    seen.add(os.path.realpath(file))
    for line in _logical_lines(file, job):
        if not line.startswith("-"):
            yield Arguments(only_pip=re.findall(r"\s(--(?!hash)[\w-]+)", line))
            continue
        try:
            parsed = parse_arguments(shlex.split(line))
        except (ValueError, BadInput):
            raise BadInput("requirements", f"cannot read the line {line!r} of {file}") from None
        yield parsed
        for included in (*parsed.options.get("requirement", ()), *parsed.options.get("constraint", ())):
            beside = included if "://" in included else os.path.join(os.path.dirname(file), included)
            yield from option_lines(beside, job, seen)


def _logical_lines(file: str, job: Job) -> Iterator[str]:
    try:
        data = Path(file).read_bytes()
    except OSError as error:
        raise BadInput("requirements", f"cannot read {file}: {error.strerror}", "files in the checkout") from None
    text = "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())
    for line in re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", "").split("\n"):
        yield re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: job.get(name[1]) or name[0], line).strip()


def configured(job: Job, prefixes: Sequence[str]) -> Arguments:
    """What `pip install` would be set to. The last of `prefixes` that has a pip.conf wins."""
    settings = {**_from_files(_configuration_files(job, prefixes)), **_from_variables(job)}
    found = Arguments()
    for name, value in settings.items():
        is_on = value.lower() in ("1", "true", "yes", "on", "y", "t")
        if _ONLY_PIP.fullmatch(name):
            found.only_pip.append(f"the setting {name}")
        elif name in _WITH_VALUE:
            found.options[name] = [value] if name in _SINGLE_VALUED else value.split()
        elif name in (*_SWITCHES, "user") and is_on and name != "no-cache-dir":  # images set that to stay small
            found.options[name] = []
    return found


def _configuration_files(job: Job, prefixes: Sequence[str]) -> list[str]:
    named = job.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = job.get("HOME") or os.path.expanduser("~")
    system = [f"{folder}/pip/pip.conf" for folder in job.entries("XDG_CONFIG_DIRS") or ["/etc/xdg"]]
    user = [f"{home}/.pip/pip.conf", f"{job.get('XDG_CONFIG_HOME') or home + '/.config'}/pip/pip.conf"]
    site = [f"{prefix}/pip.conf" for prefix in prefixes]
    return [*system, "/etc/pip.conf", *([] if os.path.exists(named) else user), *site, named]


def _from_files(files: Sequence[str]) -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in files:
        parser = configparser.RawConfigParser()
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            problem = f"pip's configuration file {file} cannot be read"
            raise Failure("install-failed", problem, [str(error)], fix_in="runner", remedy="correct it.") from None
        for section in set(sections) & set(parser.sections()):
            sections[section].update({_setting(name): value for name, value in parser.items(section) if value})
    return {**sections["global"], **sections["install"]}


def _from_variables(job: Job) -> dict[str, str]:
    return {_setting(name[4:]): value for name, value in job.variables.items() if name.startswith("PIP_") and value}


def _setting(name: str) -> str:
    name = name.lower().replace("_", "-").lstrip("-")
    return _SPELLINGS.get(name, name)
