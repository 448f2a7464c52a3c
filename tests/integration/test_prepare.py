import json

import pytest

from tests.support import vendors
from tests.support.github import GitHub
from tests.support.packages import project, wheel
from tests.support.parts import part

pytestmark = pytest.mark.usefixtures("uv_in_cache")


@pytest.fixture
def job(new_job, scratch):
    job = new_job()
    job.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(scratch / "wheels"))
    return job


def test_with_no_inputs_it_follows_the_hardware_and_the_installed_framework(job, machine, scratch):
    job.env.update(vendors.tpu(machine), PYTHONPATH=vendors.install_frameworks(scratch / "site", "jax", "libtpu"))
    step = job.uses(".").ok()
    assert (step.outputs["accelerator"], step.outputs["device-count"]) == ("tpu", "4")
    assert step.exported["PJRT_DEVICE"] == "TPU"
    assert [line for line in step.summary.splitlines() if line.startswith("#")] == [
        "### Setup",
        "### Devices",
        "### Checks on tpu",
    ]


def test_fetched_wheels_and_packages_are_one_resolution(job, machine, scratch):
    """`app` needs a `core` that only the release has, and that `core` needs an old `base`."""
    vendors.maca(machine)
    wheel(scratch / "wheels", "app", requires=["core", "base"])
    for version in ("1.0", "2.0"):
        wheel(scratch / "wheels", "base", version)
    assets = [wheel(scratch / "release", "core", f"1.0+{mark}", requires=["base<2"]) for mark in ("maca3.3.0", "cu128")]
    with GitHub(token="synthetic-token") as github:
        github.release("v7", assets)
        inputs = {"packages": "app", "wheels": "core", "wheels-token": "synthetic-token"}
        job.env["GITHUB_API_URL"] = github.url
        step = job.uses(".", inputs).ok()
    assert step.outputs["wheels-tag"] == "v7"
    assert job.run("python -c 'import base, core; print(base.VERSION, core.VERSION)'").stdout == "1.0 1.0+maca3.3.0\n"


def test_a_missing_device_stops_it_before_anything_is_installed(job, scratch):
    wheel(scratch / "wheels", "alpha")
    inputs = {"accelerator": "cuda", "packages": "alpha"}
    assert "Installing" not in job.uses(".", inputs).failed("no-device").log
    assert "device-count" not in job.uses(".", {**inputs, "verify": False}).ok().outputs
    job.run("python -c 'import alpha'").ok()


def test_a_failed_check_reports_the_setup_and_exports_nothing(job):
    step = job.uses(".", {"accelerator": "cpu", "min-devices": 2, "env": "A=1"}).failed("too-few-devices")
    assert step.outputs["python-path"]
    assert "### Setup" in step.summary


def test_remedies_name_the_root_actions_own_inputs(job):
    step = job.uses(".", {"accelerator": "cpu", "framework": "jax"})
    assert "add it to packages" in step.failed("framework-missing").error
    step = job.uses(".", {"accelerator": "cpu", "verify-timeout": "0.001"})
    assert "the verify-timeout input" in step.failed("timeout").error


def test_none_has_no_device_to_check(job):
    assert job.uses(".", {"accelerator": "none"}).ok().outputs["accelerator"] == "none"
    job.uses(".", {"device-name": "*H100*"}).failed("bad-input", 2)


def test_the_command_proves_a_real_framework(job):
    path = f"{part('jax')}/bin:{job.env['PATH']}"
    flags = ["--accelerator", "cpu", "--simulated-devices", "2", "--min-devices", "2", "--json"]
    report = json.loads(job.cli("prepare", *flags, env={"PATH": path}).ok().stdout)["report"]
    assert report["frameworks"][0]["devices"] == ["cpu:0", "cpu:1"]


def test_none_still_checks_a_named_framework(job):
    inputs = {"accelerator": "none", "framework": "jax"}
    job.uses(".", inputs).failed("framework-missing")
    step = job.uses(".", {**inputs, "environment": part("jax")}).ok()
    assert (step.outputs["accelerator"], "report" in step.outputs) == ("none", False)
    assert "computed on cpu" in step.log


@pytest.mark.parametrize(("flags", "status"), [("--accelerator cuda", 1), ("--no-such-flag", 2)])
def test_eval_fails_when_the_command_does(job, flags, status):
    command = f"eval \"$(sh '{job.action}/launcher/launch.sh' prepare {flags})\"; echo went on"
    step = job.run(command, {"GITHUB_ACTIONS": None})
    assert (step.status, step.stdout) == (status, "")


def test_the_runners_tokens_reach_no_build(job, scratch):
    tokens = dict.fromkeys(["ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "GH_TOKEN"], "synthetic-token")
    job.token = "synthetic-token"
    project(job.workspace, "mine", on_build=f"Path('{scratch}/seen').write_text(repr(dict(os.environ)))")
    job.uses(".", {"accelerator": "none", "packages": "."}, tokens).ok()
    assert "synthetic-token" not in (scratch / "seen").read_text()


def test_the_jobs_token_goes_to_no_other_github(job, scratch):
    job.token = "synthetic-token"
    with GitHub(token=job.token) as github:
        github.release("v1", [wheel(scratch / "release", "core")])
        inputs = {"accelerator": "none", "wheels": "core", "wheels-api-url": github.url}
        job.env["GITHUB_API_URL"] = github.url
        job.uses(".", inputs).ok()
        job.env["GITHUB_API_URL"] = "http://127.0.0.1:9"
        assert "No token was sent" in job.uses(".", inputs).error
        assert "No token was sent" in job.uses(".", {**inputs, "wheels-token": ""}, {"GH_TOKEN": job.token}).error
        job.token = "another-token"
        job.uses(".", {**inputs, "wheels-token": "synthetic-token"}).ok()
