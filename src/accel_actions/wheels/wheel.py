"""What a wheel's file name says, and whether its contents agree."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from packaging.tags import Tag
from packaging.utils import BuildTag, canonicalize_name, canonicalize_version, parse_wheel_filename
from packaging.version import Version

from accel_actions.errors import Failure


@dataclass(frozen=True)
class Wheel:
    source: str  # an asset's name, or a local file's path
    file_name: str  # safe to join to a folder
    project: str
    version: Version
    build: BuildTag
    tags: frozenset[Tag]

    @property
    def local_version(self) -> str:
        return self.version.local or ""


def read_name(file_name: str, source: str) -> Wheel | None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+!-]*", file_name, re.ASCII):
        return None
    try:
        return Wheel(source, file_name, *parse_wheel_filename(file_name))
    except ValueError:
        return None


def read_asset_name(name: str) -> Wheel | None:
    return next(filter(None, (read_name(spelling, name) for spelling in _spellings(name))), None)


def _spellings(name: str) -> Iterator[str]:
    """An upload that did not encode the + of `1.0+cu12` is stored as `1.0.cu12`, which no installer accepts."""
    yield name
    if version := re.match(r"[^-]+-([^-]+)-", name):
        for position in reversed(range(*version.span(1))):
            if name[position] == ".":
                yield f"{name[:position]}+{name[position + 1 :]}"


def check_contents(wheel: Wheel, file: Path) -> bool:
    """Fails if the metadata names another wheel, since the choice went by the name. False if there is none to read."""
    declared = _declared_name_and_version(file)
    if not declared:
        return False
    project, version = declared
    # Publishers often add the SDK's mark to the file's name only.
    accepted = map(canonicalize_version, (str(wheel.version), wheel.version.public))
    if canonicalize_name(project) != wheel.project or canonicalize_version(version) not in accepted:
        raise Failure(
            "wheel-misnamed",
            f"{wheel.source} is not the wheel that its name says",
            [f"Its metadata says {project} {version}."],
            remedy="upload it again under the name that it was built with, sending + as %2B.",
        )
    return True


def _declared_name_and_version(file: Path) -> tuple[str, str] | None:
    import zipfile
    import zlib
    from email.parser import BytesHeaderParser

    with suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError), zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                with archive.open(name) as stream:
                    headers = BytesHeaderParser().parsebytes(stream.read(2**16))
                return str(headers["Name"]).strip(), str(headers["Version"]).strip()
    return None
