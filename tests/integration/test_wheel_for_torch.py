"""The root action and `install` get the extension for the torch that the job ends up with."""

import os
from itertools import product

import pytest

from tests.support.github import GitHub
from tests.support.packages import project, wheel
from tests.support.release_wheels import make_wheel, torch_wheel

pytestmark = pytest.mark.usefixtures("uv_in_cache")

MARKS = [f"cu{cuda}torch{torch}cxx11abi{abi}" for cuda, torch, abi in product((12, 13), (2.6, 2.9), ("TRUE", "FALSE"))]


@pytest.fixture
def github(scratch):
    with GitHub() as github:
        names = (f"attn-1.0+{mark}-py3-none-any.whl" for mark in MARKS)
        github.release("v1", [make_wheel(scratch / "release", name, requires=["torch"]) for name in names])
        yield github


@pytest.fixture
def job(new_job, scratch, github):
    torch_wheel(scratch / "index", "2.6.0", cuda="12.4", abi=False)
    torch_wheel(scratch / "index", "2.9.0", cuda="13.0")
    job = new_job()
    job.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(scratch / "index"), GITHUB_API_URL=github.url)
    return job


def prepare(job, **inputs):
    return job.uses(".", {"accelerator": "cuda", "verify": "false", "wheels": "attn", **inputs})


def installed(job):
    return job.run("python -c 'from importlib.metadata import *; print(version(\"attn\"))'").ok().stdout.strip()


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_the_torch_that_the_same_call_installs_decides(job, installer):
    prepare(job, packages="torch==2.6.0", installer=installer).ok()
    assert installed(job) == "1.0+cu12torch2.6cxx11abiFALSE"
    prepare(job, packages="torch==2.9.0", installer=installer).ok()
    assert installed(job) == "1.0+cu13torch2.9cxx11abiTRUE"


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.parametrize("packages", ["-e .", "app", "{index}/torch-2.6*.whl"])
def test_however_that_torch_is_asked_for(job, scratch, packages, installer):
    project(job.workspace, "mine", requires=["torch<2.7", "attn"])
    wheel(scratch / "index", "app", requires=["torch<2.7", "attn>=1"])
    prepare(job, packages=packages.format(index=scratch / "index"), installer=installer).ok()
    assert installed(job) == "1.0+cu12torch2.6cxx11abiFALSE"


def test_an_extension_that_brings_in_a_torch_that_it_does_not_fit_fails(job, new_job):
    only = "attn*cu12torch2.6*FALSE*"
    assert "not torch 2.9.0" in prepare(job, wheels=only).failed("no-wheel-fits").error
    other = new_job("other")
    other.env.update({name: job.env[name] for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "GITHUB_API_URL")})
    assert (
        "not torch 2.9.0"
        in other.uses("fetch-wheels", {"wheels": only, "install": "true"}).failed("no-wheel-fits").error
    )


def test_the_root_action_takes_a_source_and_an_sdk_tag(job, github):
    page = github.page(*(github.link(asset.file) for asset in github.latest.assets))
    prepare(job, packages="torch", **{"wheels-from": page, "wheels-sdk-tag": "cu128"}).ok()
    assert installed(job) == "1.0+cu12torch2.9cxx11abiTRUE" and not github.requests_to("api")


def test_an_earlier_jobs_torch_does_not_hold_back_a_wheel_that_pins_a_newer_one(job, new_job, github, scratch):
    for torch in ("2.6.0", "2.9.0"):
        name = f"attn-{torch}-py3-none-linux_{os.uname().machine}.whl"
        github.release(torch, [make_wheel(scratch / "release", name, requires=[f"torch=={torch}"])])
        current = new_job()
        current.env.update({name: job.env[name] for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "GITHUB_API_URL")})
        prepare(current).ok()
        assert installed(current) == torch
        current.end()
