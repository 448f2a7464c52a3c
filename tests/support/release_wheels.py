"""Small synthetic wheels that install."""

import random
import tempfile
import zipfile
from pathlib import Path

from tests.support.packages import wheel


def make_wheel(folder, name, *, size=0, code="", version=None, files=None, requires=()):
    """`size` adds that many incompressible bytes. `version` is for metadata that disagrees with the name."""
    project, named_version, *_ = name.split("-")
    tag = "-".join(name[: -len(".whl")].split("-")[-3:])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as aside:  # its own name may be another wheel's
        contents = {f"{project}/__init__.py": code, **(files or {})}
        built = wheel(aside, project, version or named_version, contents, requires, tag)
        built.replace(Path(folder, name))
    if size:
        with zipfile.ZipFile(Path(folder, name), "a") as archive:
            _add_filler(archive, f"{project}/filler", size, random.Random(name))
    return Path(folder, name)


def torch_files(version, cuda=None, hip=None, abi=None):
    """What says how a torch was built. Recent releases have no flag for the ABI."""
    settings = f"__version__ = {version!r}\ncuda: 'str | None' = {cuda!r}\ngit_version = '4e1c'\nhip = {hip!r}\n"
    flags = "" if abi is None else f'set(TORCH_CXX_FLAGS "-D_GLIBCXX_USE_CXX11_ABI={int(abi)}")\n'
    return {
        "torch/__init__.py": "raise SystemExit('torch was imported')",
        "torch/version.py": settings,
        "torch/share/cmake/Torch/TorchConfig.cmake": flags,
    }


def torch_wheel(folder, version, **build):
    return make_wheel(folder, f"torch-{version}-py3-none-any.whl", files=torch_files(version, **build))


def _add_filler(archive, path, size, generator):
    length = min(size, 1_000_003)  # a prime, so that ranges put in the wrong place cannot match
    block = generator.getrandbits(8 * length).to_bytes(length, "big")
    with archive.open(path, "w", force_zip64=True) as stream:
        for position in range(0, size, length):
            stream.write(block[: size - position])
