"""Small synthetic wheels that install."""

import random
import zipfile
from pathlib import Path


def make_wheel(folder, name, *, size=0, code="", version=None):
    """`size` adds that many incompressible bytes. `version` is for metadata that disagrees with the name."""
    project, named_version, *_ = name.split("-")
    info = f"{project}-{version or named_version}.dist-info"
    tag = "-".join(name[: -len(".whl")].split("-")[-3:])
    files = {
        f"{project}/__init__.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version or named_version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(Path(folder, name), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        if size:
            _add_filler(archive, f"{project}/filler", size, random.Random(name))
    return Path(folder, name)


def _add_filler(archive, path, size, generator):
    length = min(size, 1_000_003)  # a prime, so that ranges put in the wrong place cannot match
    block = generator.getrandbits(8 * length).to_bytes(length, "big")
    with archive.open(path, "w", force_zip64=True) as stream:
        for position in range(0, size, length):
            stream.write(block[: size - position])
