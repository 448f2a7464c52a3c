"""What holds for every vendor, through the manifests, on synthetic machines."""

import json
import os

import pytest

from tests.support import vendors
from tests.support.parts import need_root, part

# The stand-in frameworks, the one to name, the SDK's version and tag, and the node that a job must be able to open.
VENDORS = {
    "tpu": (["jax", "libtpu"], "jax", "", "tpu", "/dev/vfio/[0-9]*"),
    "ipu": (["jax"], "jax", "3.3.0", "330", "/dev/ipu*"),
    "xpu": (["torch"], "torch", "2025.1", "xpu", "/dev/dri/*"),
    "maca": (["paddle"], "paddle", "3.3.0.15", "maca3.3.0", "/dev/mxcd"),
    "rocm": (["torch"], "torch", "6.2.4", "rocm6.2", "/dev/kfd"),
}


@pytest.fixture(params=VENDORS)
def name(request, job, machine, scratch):
    job.env.update(getattr(vendors, request.param)(machine, 2))
    job.env["PYTHONPATH"] = str(vendors.install_frameworks(scratch / "packages", *VENDORS[request.param][0]))
    return request.param


def nodes(machine, name):
    return list(machine.root.glob(VENDORS[name][4][1:]))


def test_auto_sets_up_once_and_the_device_computes(job, name):
    _, framework, version, tag, _ = VENDORS[name]
    setup = job.uses("setup-accelerator").ok()
    assert [setup.outputs[key] for key in ("accelerator", "sdk-version", "sdk-tag")] == [name, version, tag]
    for variable, value in setup.exported.items():
        entries = value.split(os.pathsep)
        assert not variable.endswith("PATH") or (all(entries) and len(set(entries)) == len(entries)), variable
    again = job.uses("setup-accelerator").ok()
    assert (again.exported, again.path) == ({}, [])

    verified = job.uses("verify-device", {"min-devices": 2}).ok()
    report = json.loads(verified.outputs["report"])
    assert (verified.outputs["device-ids"], report["computed"], report["simulated"]) == ("0,1", True, False)
    assert [found["name"] for found in report["frameworks"]] == [framework]
    assert "::warning" not in verified.log
    job.uses("verify-device", {"min-devices": 3}).failed("too-few-devices")
    job.uses("verify-device", {"device-name": "*H100*"}).failed("wrong-device")


@pytest.mark.parametrize("accelerator", ["cuda", *VENDORS])
def test_a_machine_without_it_fails_before_any_framework_computes(job, machine, scratch, accelerator):
    vendors.add_cloud_devices(machine)
    job.env["PYTHONPATH"] = str(vendors.install_frameworks(scratch / "packages", "torch"))
    job.uses("verify-device", {"accelerator": accelerator}).failed("no-device")


def test_a_container_without_the_nodes_is_told_its_options(job, machine, name):
    machine.make_container()
    for node in nodes(machine, name):
        node.unlink()
    step = job.uses("verify-device", {"framework": "none"}).failed("device-not-exposed")
    assert "--device" in step.error or "--privileged" in step.error


def test_a_node_of_another_group_names_the_group(job, machine, name):
    need_root()
    for node in nodes(machine, name):
        os.chown(node, 0, 4321)
        node.chmod(0o660)
    python = part("python-3.8") / "bin/python"
    job.env.update(ACCEL_ACTIONS_LAUNCHER_PYTHON=str(part("python-3.11") / "bin/python"))
    job.become_ordinary_user()
    assert "--group-add 4321" in job.uses("verify-device", {"python": python}).failed("device-not-exposed").error
    job.become_ordinary_user(groups=[4321])
    job.uses("verify-device", {"python": python}).ok()


def test_a_real_cpu_build_never_passes(job, name):
    framework = VENDORS[name][1]
    del job.env["PYTHONPATH"]
    job.uses("setup-accelerator").ok()
    job.uses("verify-device", {"framework": framework, "python": part(framework)}).failed("framework-cpu-only")
