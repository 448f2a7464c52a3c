"""Tells uv what pip would have been told, so that it chooses the same packages from the same places."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

from accel_actions.environments.pip_configuration import configured
from accel_actions.environments.pip_options import Arguments, Options, file_lines, is_reachable, parse_arguments
from accel_actions.job import Job

# Indexes go by variable, not by argument, so that their passwords stay out of the process list.
_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "timeout": "UV_HTTP_TIMEOUT",
    "retries": "UV_HTTP_RETRIES",
}
_RESOLVING_FLAGS = {
    "pre": "--prerelease=allow",
    "no-cache-dir": "--no-cache",
    "build-constraint": "--build-constraints",
    "constraint": "--constraints",
    **{name: f"--{name}" for name in ("no-deps", "no-index", "no-build-isolation", "config-settings")},
    **{name: f"--{name}" for name in ("only-binary", "no-binary")},
}
_INSTALLING_FLAGS = {
    "force-reinstall": "--reinstall",
    **{name: f"--{name}" for name in ("require-hashes", "break-system-packages", "verbose")},
}
# uv's own names for pip's settings, the stronger one last.
_UV_NAMES = {
    "index-url": ("UV_INDEX_URL", "UV_DEFAULT_INDEX"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "constraint": ("UV_CONSTRAINT",),
    **{name: (_VARIABLES[name],) for name in ("find-links", "trusted-host", "timeout", "retries")},
}
_NAME = re.compile(r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)(?:$|[\s\[(<>=!~;@])", re.ASCII)


@dataclass
class Translation:
    given: Arguments
    options: Options
    variables: dict[str, str] = field(default_factory=dict)
    only_pip: list[str] = field(default_factory=list)
    in_files: list[Arguments] = field(default_factory=list)  # the lines of the requirements files

    @property
    def folders_in_files(self) -> Arguments:
        requirements = [text for line in self.in_files for text in line.requirements]
        editables = [text for line in self.in_files for text in line.options.get("editable", ())]
        return Arguments([*filter(_is_a_folder, requirements)], {"editable": [*filter(_is_a_folder, editables)]})

    @property
    def resolving_flags(self) -> list[str]:
        return ["--no-sources", *_flags(self.options, _RESOLVING_FLAGS)]

    @property
    def installing_flags(self) -> list[str]:
        flags = [*self.resolving_flags, *_flags(self.options, _INSTALLING_FLAGS)]
        if "upgrade" in self.options:  # pip upgrades what is named, and uv every dependency too
            named = (_NAME.match(text) for line in (self.given, *self.in_files) for text in line.requirements)
            flags += [f"--upgrade-package={found[1]}" for found in named if found]
        return flags


def translate(arguments: Sequence[str], job: Job, prefixes: Sequence[str]) -> Translation:
    given, settings = parse_arguments(arguments), configured(job, prefixes)
    options = {name: values for name, values in settings.options.items() if not _set_for_uv(name, job)}
    for name, values in given.options.items():
        options[name] = [*options.get(name, ()), *values]
    translation = Translation(given, options, dict(job.variables), [*settings.only_pip, *given.only_pip])
    constraints = [line for file in options.get("constraint", ()) for line in file_lines(file, job)]
    translation.in_files = [line for file in options.get("requirement", ()) for line in file_lines(file, job)]
    for line in (*constraints, *translation.in_files):
        _add_file_options(translation, line)
    _set_variables(translation, job)
    return translation


def _set_for_uv(name: str, job: Job) -> list[str]:
    values = [value for variable in _UV_NAMES.get(name, ()) for value in job.get(variable).replace(",", " ").split()]
    return values[-1:] if name == "index-url" else values


def pip_variables(job: Job) -> dict[str, str]:
    """For when pip stands in for uv: a private index that only uv was told of must not be skipped."""
    variables = dict(job.variables)
    for name in _UV_NAMES:
        if values := _set_for_uv(name, job):
            unnamed = [value.split("=", 1)[1] if "=" in value.split("/")[0] else value for value in values]
            variables[f"PIP_{name.upper().replace('-', '_')}"] = " ".join(unnamed)
    return variables


def _is_a_folder(requirement: str) -> bool:
    place = re.sub(r"^[\w.\[\], -]+@\s*", "", requirement)
    path = re.split(r"\[|\s*;|#", re.sub("^file:(//)?", "", place))[0]
    return (path.startswith(".") or "/" in path) and os.path.isdir(path)


def _add_file_options(translation: Translation, line: Arguments) -> None:
    """uv ignores some options in a file, and lets the machine's index beat the file's. pip does neither."""
    translation.only_pip += line.only_pip
    options = translation.options
    if "index-url" in line.options:
        options["index-url"], options["extra-index-url"] = line.options["index-url"], []
    for name in ("extra-index-url", "trusted-host", "pre", "require-hashes", "hash"):
        if name in line.options:
            options.setdefault(name, []).extend(line.options[name])


def _set_variables(translation: Translation, job: Job) -> None:
    options, variables = translation.options, translation.variables
    places = filter(is_reachable, map(os.path.expanduser, options.get("find-links", ())))
    # As addresses, since uv splits the list at commas.
    options["find-links"] = [place if "://" in place else Path(place).absolute().as_uri() for place in places]
    for name, variable in _VARIABLES.items():
        values = options.get(name)
        if values and name in ("index-url", "timeout", "retries"):
            variables[variable] = values[-1].split(".")[0] if name == "timeout" else values[-1]
        elif values:
            variables[variable] = ("," if name == "find-links" else " ").join(
                filter(None, [job.get(variable), *values])
            )
    if options.get("index-url"):
        variables.pop("UV_DEFAULT_INDEX", None)
    # Whoever gives uv its extra indexes relies on its own rule, the first index that has the name.
    if not _set_for_uv("extra-index-url", job):
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    if not job.get("UV_CONFIG_FILE"):
        variables["UV_NO_CONFIG"] = "1"
    for proxy in options.get("proxy", ()):
        variables.update(dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy))
    for certificate in options.get("client-cert", ()):
        variables["SSL_CLIENT_CERT"] = certificate
    _trust_what_pip_trusts(options, variables)


def _trust_what_pip_trusts(options: Options, variables: dict[str, str]) -> None:
    named = [*options.get("cert", ())[-1:], variables.get("REQUESTS_CA_BUNDLE"), variables.get("CURL_CA_BUNDLE")]
    bundle = next(filter(None, named), None)
    if bundle:
        variables["SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE"] = os.path.expanduser(bundle)
    else:
        variables.setdefault("UV_TLS_CA_STORE", "system,bundled")


def _flags(options: Options, names: dict[str, str]) -> list[str]:
    flags = []
    for name, flag in names.items():
        if name in options:
            flags += [f"{flag}={value}" for value in options[name]] or [flag]
    return flags
