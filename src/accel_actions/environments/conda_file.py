"""Reads the conda inputs and an environment.yml into one request."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Sequence

from accel_actions.environments.conda import CondaRequest
from accel_actions.environments.package_lines import arguments_from
from accel_actions.errors import BadInput
from accel_actions.options import without_comments

_TAKES_A_PATH = ("-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-f", "--find-links")


def read_request(packages: Sequence[str], channels: Sequence[str], file: str) -> CondaRequest:
    document = _read(file) if file else {}
    dependencies = _field(document, "dependencies", list, file)
    sections = [item for item in dependencies if not isinstance(item, str)]
    if not all(isinstance(section, dict) and list(section) == ["pip"] for section in sections):
        raise BadInput("environment-file", f"{file} has a dependency that is neither a package nor a pip: section")
    pip_lines = [str(line) for section in sections for line in _field(section, "pip", list, file)]
    specs = [*(item for item in dependencies if isinstance(item, str)), *_split_specs(packages)]
    if options := [spec for spec in specs if spec.startswith("-")]:
        raise BadInput(
            "conda-packages", f"{options[0]} is not a package", "packages only; channels go in conda-channels"
        )
    return CondaRequest(
        specs,
        list(dict.fromkeys([*channels, *map(str, _field(document, "channels", list, file))])),
        _relative_to(os.path.dirname(os.path.abspath(file)), arguments_from(pip_lines, "environment-file")),
        {name: str(value) for name, value in _field(document, "variables", dict, file).items()},
    )


def with_python(request: CondaRequest, version: str) -> CondaRequest:
    """python-version replaces the file's own Python, so that one file serves a matrix."""
    specs = [spec for spec in request.specs if not (version and _package(spec) == "python")]
    missing = {"python": f"python={version}" if version else "python", "pip": "pip"}
    specs += [spec for name, spec in missing.items() if name not in map(_package, specs)]
    return replace(request, specs=specs)


def _package(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.rpartition("::")[2])[0]


def _split_specs(lines: Iterable[str]) -> list[str]:
    """A word that starts with a letter or a dash starts a new package; the rest are versions and builds."""
    texts = (without_comments(line).strip() for line in lines)
    words = (word for text in texts for word in re.split(r"(?:\s*,\s*|\s+)(?=[A-Za-z_'\"-])(?![^\[]*\])", text))
    return [spec for spec in (word.strip(",'\"") for word in words) if spec]


def _read(file: str) -> dict[str, Any]:
    import yaml

    try:
        document = yaml.load(Path(file).read_bytes(), yaml.BaseLoader)  # keeps 3.10 as text
    except (OSError, yaml.YAMLError) as error:
        raise BadInput("environment-file", f"cannot read {file}", "a conda environment.yml", [str(error)]) from None
    if not isinstance(document, dict) or "dependencies" not in document:
        raise BadInput("environment-file", f"{file} has no dependencies: list", "a conda environment.yml")
    return document


def _field(document: dict[str, Any], name: str, kind: type, file: str) -> Any:
    value = document.get(name) or kind()
    if not isinstance(value, kind):
        raise BadInput("environment-file", f"{name} in {file} is not a {'list' if kind is list else 'mapping'}")
    return value


def _relative_to(folder: str, arguments: list[str]) -> list[str]:
    """conda runs pip in the file's own folder."""
    anchored = []
    for previous, argument in zip(["", *arguments], arguments):
        argument = re.sub(r"^file:(?!/)", "", argument)
        names_a_path = previous in _TAKES_A_PATH or re.fullmatch(r"\..*|[^@]*(/[^@]*|\.whl)", argument)
        is_path = names_a_path and "://" not in argument and not argument.startswith("-")
        anchored.append(os.path.join(folder, argument) if is_path else argument)
    return anchored
