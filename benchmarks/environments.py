"""From nothing to the first import: setup-accelerator against uv, pip and conda. It downloads about 15 GB."""

import os
import shlex
import shutil
import sys

from benchmarks.harness import bench, race
from tests.support.parts import ROOT, part

SETS = {
    "jax pandas scipy pytest": "-c 'import jax, pandas, scipy.stats, pytest'",
    "torch transformers pytest": "-c 'import torch, pytest; from transformers import BertModel'",
}
UV = (ROOT / "src/accel_actions/locks/uv.txt").read_text().split()[0]
CONDA_SETS = {"numpy pytest": "-c 'import numpy, pytest'", "pytorch-cpu pytest": "-c 'import torch, pytest'"}


def ours(job, inputs, first_import):
    job.uses("setup-accelerator", {"accelerator": "cpu", **inputs}).ok()
    job.run(f"python {first_import}").ok()


def with_uv(job, packages):
    """uv's cache is in the runner's home. Like us, a runner that lacks uv has to fetch it."""
    fetch = f"[ -d ~/uv ] || python -m pip install --quiet --no-compile --no-cache-dir --target ~/uv {UV}"
    install = f"~/uv/bin/uv venv -p {shlex.quote(sys.executable)} env; ~/uv/bin/uv pip install -p env {packages}"
    job.run(f"{fetch}; {install}; env/bin/python {SETS[packages]}").ok()


def with_pip(job, packages):
    job.run(f"python -m venv env; env/bin/pip install {packages}; env/bin/python {SETS[packages]}").ok()


def with_conda(job, packages, first_import):
    create = f"conda create --yes --prefix ./env --override-channels --channel conda-forge python=3.12 pip {packages}"
    job.run(f"{create}; env/bin/python {first_import}", {"CONDA_PKGS_DIRS": job.home / "packages"}).ok()


def remove(*folders):
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()  # so that nobody is timed while the disk catches up with the contender before


def venvs(place, packages, runs):
    peer = place.job("peer")
    contenders = {
        "setup-accelerator": lambda: ours(place.job(), {"packages": packages}, SETS[packages]),
        "uv venv, uv pip install": lambda: with_uv(peer, packages),
    }

    def make_cold(name):
        is_ours = name == "setup-accelerator"
        remove(*([place.tool_cache] if is_ours else [peer.workspace / "env", *peer.home.iterdir()]))

    def drop_environment(_name):
        remove(peer.workspace / "env")

    race(f"{packages}, cold cache", contenders, runs=runs, warm_up=0, before=make_cold)
    race(f"{packages}, warm cache", contenders, runs=5, before=drop_environment)
    peer.run(f"python -m pip download --quiet --dest ~/unused {packages}").ok()  # fills pip's cache
    del contenders["uv venv, uv pip install"]
    contenders["venv, pip install"] = lambda: with_pip(peer, packages)
    race(f"{packages}, warm cache, against pip", contenders, runs=1, warm_up=0, before=drop_environment)


def conda_environments(place, packages, first_import):
    tools = place.folder / "conda-only"
    if not tools.exists():
        tools.mkdir()
        (tools / "conda").symlink_to(part("conda") / "bin/conda")

    def job(runner):
        started = place.job(runner)
        started.env["PATH"] = f"{tools}:/usr/bin:/bin"
        return started

    inputs = {"conda-packages": packages, "conda-channels": "conda-forge nodefaults", "python-version": "3.12"}
    contenders = {
        "setup-accelerator": lambda: ours(job("runner"), inputs, first_import),
        "conda create": lambda: with_conda(job("peer"), packages, first_import),
    }
    environment = job("peer").workspace / "env"
    race(f"conda: {packages}, warm cache", contenders, runs=1, before=lambda _name: remove(environment))


def main():
    for packages, runs in zip(SETS, (3, 1)):
        with bench() as place:
            venvs(place, packages, runs)
    with bench() as place:
        for packages, first_import in CONDA_SETS.items():
            conda_environments(place, packages, first_import)
