"""A tiny project that every example can build and test, and the packages that it needs, all on disk.

pytest, uv and conda's Python are real. Frameworks are stand-ins, since real ones need their hardware, and the
libraries that the examples merely name are empty packages.
"""

import json
import shutil
import subprocess

from tests.support.fake_cuda import FAKE_FRAMEWORKS
from tests.support.machine import script, write
from tests.support.packages import conda_package, project, wheel
from tests.support.parts import ROOT, part, program
from tests.support.release import commit_all
from tests.support.runner import clean_variables

TEST = """
import os

def test_sample(capsys):
    with capsys.disabled():
        print("\\nsample sees", *(f"{name}={os.environ[name]}" for name in %r if os.environ.get(name)))
"""
SHOWN = (
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS",
    "JAX_ENABLE_X64",
    "JAX_IPU_DEVICE_COUNT",
    "JAX_IPU_MODEL_NUM_TILES",
    "PJRT_DEVICE",
    "SPARSECORES",
)


def framework_wheel(folder, module, name=None, version="1.0", requires=("numpy",), **options):
    source = next(
        place for place in (FAKE_FRAMEWORKS / module, FAKE_FRAMEWORKS / "optional" / module) if place.exists()
    )
    files = {f"{module}/{file.relative_to(source)}": file.read_text() for file in source.rglob("*.py")}
    if module == "libtpu":
        files["libtpu/libtpu.so"] = ""
    return wheel(folder, name or module, version, files, requires, **options)


def package_folder(folder):
    download = [part("python-3.8") / "bin/python", "-m", "pip", "download", "--quiet", "--dest", folder]
    subprocess.run([*download, "pytest", "pytest-xdist"], check=True)
    subprocess.run([*download, "-r", ROOT / "src/accel_actions/locks/uv.txt"], check=True)
    wheel(folder, "numpy", "1.23.5", {"numpy.py": (FAKE_FRAMEWORKS / "numpy.py").read_text()})
    for name in ("scipy", "etils", "pandas", "tqdm"):
        wheel(folder, name)
    for module in ("jax", "torch", "tensorflow", "keras", "libtpu"):
        framework_wheel(folder, module)
    framework_wheel(folder, "paddle", "paddlepaddle")
    return folder


def conda_mirror(folder):
    """A conda-forge that holds Python 3.9, and a second channel."""
    cache = folder / "downloads"
    create = [program("micromamba"), "create", "-qy", "-p", folder / "env", "-c", "conda-forge", "python=3.9", "pip"]
    variables = {**clean_variables(), "HOME": str(folder), "CONDA_PKGS_DIRS": str(cache)}
    subprocess.run(create, env=variables, check=True, capture_output=True)
    for name in ("cmake", "ninja", "libstdcxx-ng"):
        conda_package(folder / "conda-forge", name, "1", {f"share/{name}": ""})
    for name in ("mkl-static", "mkl-include"):
        conda_package(folder / "intel", name, "1", {f"share/{name}": ""})
    for file in cache.rglob("info/repodata_record.json"):
        record = json.loads(file.read_text())
        listing = folder / "conda-forge" / record["subdir"] / "repodata.json"
        index = json.loads(listing.read_text()) if listing.exists() else {}
        index.setdefault("packages.conda" if record["fn"].endswith(".conda") else "packages", {})[record["fn"]] = record
        write(listing, json.dumps(index))
        shutil.copy(file.parents[2] / record["fn"], listing.parent)
    return folder


def write_project(folder, built):
    """`built` is where the build scripts take their wheels from, once they have found the SDK's compiler."""
    requires = ["jax", "libtpu; extra == 'tpu'", "scipy; extra == 'cuda'", "pytest; extra == 'test'"]
    project(folder, "sample", requires=requires)
    for tests in ("tests/attention", "backends/metax_gpu/tests"):
        write(folder / tests / "test_sample.py", TEST % (SHOWN,))
    for name, packages in {
        "jax-cpu": "jax",
        "torch-cuda": "torch",
        "tensorflow-tpu": "tensorflow\nkeras\nlibtpu",
    }.items():
        write(folder / f"requirements-{name}.txt", f"-r common.txt\n{packages}\n")
    write(folder / "common.txt", "--extra-index-url https://index.invalid/simple\npytest\n")

    write(folder / "plugin.c")
    wheel(built / "metax", "paddle_metax_gpu", "1.0+maca3.3.0")
    framework_wheel(built / "pytorch", "torch", version="2.0+git1234")
    wheel(built / "extension", "extension", requires=["torch"])
    script(
        folder / "backends/metax_gpu/build.sh",
        f'set -e; cmake_maca; cc -c plugin.c; cp -r {built}/metax "${{0%/*}}/dist"',
    )
    needs = 'set -e; icpx; python -c "import pandas"; test -e "${CMAKE_PREFIX_PATH%%:*}/share/mkl-static"'
    script(folder / "ci/build-pytorch.sh", f'{needs}; mkdir -p "$1"; cp -r {built}/pytorch "$1/dist"')
    script(folder / "ci/build-extension.sh", f"{needs}; cp -r {built}/extension dist")
    return folder


def triton_repository(folder):
    project(folder / "python", "triton")
    return commit_all(folder)
