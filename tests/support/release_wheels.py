"""Small synthetic wheels that install."""

import random
import tempfile
import zipfile
from pathlib import Path

from tests.support.packages import wheel


def make_wheel(folder, name, *, size=0, code="", version=None):
    """`size` adds that many incompressible bytes. `version` is for metadata that disagrees with the name."""
    project, named_version, *_ = name.split("-")
    tag = "-".join(name[: -len(".whl")].split("-")[-3:])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as aside:  # its own name may be another wheel's
        built = wheel(aside, project, version or named_version, {f"{project}/__init__.py": code}, tag=tag)
        built.replace(Path(folder, name))
    if size:
        with zipfile.ZipFile(Path(folder, name), "a") as archive:
            _add_filler(archive, f"{project}/filler", size, random.Random(name))
    return Path(folder, name)


def _add_filler(archive, path, size, generator):
    length = min(size, 1_000_003)  # a prime, so that ranges put in the wrong place cannot match
    block = generator.getrandbits(8 * length).to_bytes(length, "big")
    with archive.open(path, "w", force_zip64=True) as stream:
        for position in range(0, size, length):
            stream.write(block[: size - position])
