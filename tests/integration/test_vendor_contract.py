"""What holds for every vendor in the registry, through the manifests, on synthetic machines."""

import json
import os
from typing import NamedTuple

import pytest

from accel_actions.accelerators import ACCELERATORS, judge
from tests.support import fake_cuda, vendors
from tests.support.parts import need_root, part
from tests.support.vendor_calls import Bench


def cuda(machine, devices):
    fake_cuda.add_gpu(machine)
    fake_cuda.add_toolkit(machine.path("/usr/local/cuda"), "12.8.1")
    driver = fake_cuda.build_driver(machine.path("/usr/lib/nvidia"))
    return {"LD_LIBRARY_PATH": str(driver), "FAKE_GPUS": str(devices), **vendors.behaviour(torch={"devices": devices})}


def with_runtime(make, library, *options):
    def machine_with_runtime(machine, devices):
        vendors.build_library("fake_hip.c", machine.path(library), *options)
        return {**make(machine, devices), "FAKE_DEVICES": str(devices)}

    return machine_with_runtime


class Healthy(NamedTuple):
    make: object
    packages: list  # the stand-in frameworks; the first is the one to name
    sdk: tuple  # its version and tag
    nodes: str  # those that a job must be able to open
    wrong_value: str = ""  # the variable that makes the driver's own test fail on a device


MACHINES = {
    "cuda": Healthy(cuda, ["torch"], ("12.8.1", "cu128"), "dev/nvidia[0-9]", "FAKE_MISCOMPUTING_GPU"),
    "tpu": Healthy(vendors.tpu, ["jax", "libtpu"], ("", "tpu"), "dev/vfio/[0-9]*"),
    "ipu": Healthy(vendors.ipu, ["jax"], ("3.3.0", "330"), "dev/ipu*"),
    "xpu": Healthy(vendors.xpu, ["torch"], ("2025.1", "xpu"), "dev/dri/*", "FAKE_FORGETFUL"),
    "maca": Healthy(
        with_runtime(vendors.maca, "/opt/maca/lib/libmcruntime.so", "-DMACA"),
        ["paddle"],
        ("3.3.0.15", "maca3.3.0"),
        "dev/mxcd",
        "FAKE_FORGETFUL",
    ),
    "rocm": Healthy(
        with_runtime(vendors.rocm, "/opt/rocm/lib/libamdhip64.so.6"),
        ["torch"],
        ("6.2.4", "rocm6.2"),
        "dev/kfd",
        "FAKE_FORGETFUL",
    ),
    "npu": Healthy(vendors.npu, ["torch", "torch_npu"], ("8.2.RC1", ""), "dev/davinci[0-9]", "FAKE_FORGETFUL"),
}
VENDORS = [name for name in ACCELERATORS if name != "cpu"]


@pytest.fixture(params=VENDORS)
def name(request, job, machine, scratch):
    job.env.update(MACHINES[request.param].make(machine, 2))
    job.env["PYTHONPATH"] = str(vendors.install_frameworks(scratch / "packages", *MACHINES[request.param].packages))
    return request.param


def bench_of(name, machine, devices):
    bench = Bench(name, machine, MACHINES[name].make(machine, devices)).install(*MACHINES[name].packages)
    bench.set_up()
    return bench


def nodes(machine, name):
    return list(machine.root.glob(MACHINES[name].nodes))


def test_auto_sets_up_once_and_the_device_computes(job, name):
    healthy = MACHINES[name]
    setup = job.uses("setup-accelerator").ok()
    assert [setup.outputs[key] for key in ("accelerator", "sdk-version", "sdk-tag")] == [name, *healthy.sdk]
    for variable, value in setup.exported.items():
        entries = value.split(os.pathsep)
        assert not variable.endswith("PATH") or (all(entries) and len(set(entries)) == len(entries)), variable
    again = job.uses("setup-accelerator").ok()
    assert (again.exported, again.path) == ({}, [])

    verified = job.uses("verify-device", {"min-devices": 2, "min-free-memory": "90%"}).ok()
    report = json.loads(verified.outputs["report"])
    assert (verified.outputs["device-ids"], report["computed"], report["simulated"]) == ("0,1", True, False)
    assert [found["name"] for found in report["frameworks"]] == healthy.packages[:1]
    assert "::warning" not in verified.log
    assert f"It computed with {healthy.packages[0]}" in verified.summary.splitlines()[0]
    alone = job.uses("verify-device", {"framework": "none"}).ok()
    assert json.loads(alone.outputs["report"])["computed"] == bool(healthy.wrong_value) != ("only listed" in alone.log)
    job.uses("verify-device", {"min-devices": 3}).failed("too-few-devices")
    job.uses("verify-device", {"device-name": "*A100*"}).failed("wrong-device")
    job.uses("verify-device", {"min-free-memory": "1TiB"}).failed("wrong-device")


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_mask_entry_selects_its_device_within_any_earlier_mask(machine, vendor):
    bench = bench_of(vendor, machine, 4)
    inventory = bench.inventory()
    assert not judge.failure(inventory.all_faults) and not any(device.passed for device in inventory.devices)
    if not inventory.mask_variable:
        assert not any(device.mask for device in inventory.devices)
        return
    assert len({device.identity for device in inventory.devices} - {""}) == 4
    for kept in (slice(1, None), slice(1, None), slice(1)):
        chosen = inventory.devices[kept]
        inventory = bench.set(**bench.vendor.devices.masking(inventory, chosen, bench.job)).inventory(compute=True)
        assert [device.identity for device in inventory.devices] == [device.identity for device in chosen]
        assert not inventory.all_faults


@pytest.mark.parametrize("vendor", [name for name in VENDORS if name in MACHINES and MACHINES[name].wrong_value])
def test_a_wrong_value_is_final_and_hides_no_other_device(machine, vendor):
    bench = bench_of(vendor, machine, 2).set(**{MACHINES[vendor].wrong_value: "1"})
    failure = bench.failure(MACHINES[vendor].packages[0], wait=60)
    report = failure.result.outputs["report"]
    assert (failure.cause, report["computed"], report["runner-at-fault"]) == ("device-unhealthy", False, True)
    assert [(bool(device["passed"]), len(device["faults"])) for device in report["devices"]] == [(True, 0), (False, 1)]
    inventory = bench.inventory(compute=True)
    assert not judge.sickness(inventory)
    bench.set(**bench.vendor.devices.masking(inventory, inventory.devices[1:], bench.job))
    assert judge.sickness(bench.inventory(compute=True)).cause == "device-unhealthy"


@pytest.mark.parametrize("vendor", ["rocm", "maca", "npu"])
def test_a_runtime_that_sees_fewer_than_are_exposed_warns(machine, vendor):
    machine.make_container()
    bench = bench_of(vendor, machine, 2).set(FAKE_DEVICES="1")
    assert bench.verify()["device-count"] == 1 and "sees 1 of the 2" in bench.warnings[0]


@pytest.mark.parametrize("accelerator", VENDORS)
def test_a_machine_without_it_fails_before_any_framework_computes(job, machine, scratch, accelerator):
    vendors.add_cloud_devices(machine)
    job.env["PYTHONPATH"] = str(vendors.install_frameworks(scratch / "packages", "torch"))
    job.uses("verify-device", {"accelerator": accelerator}).failed("no-device")


def test_a_container_without_the_nodes_is_told_its_options_before_anything_is_installed(job, machine, name):
    machine.make_container()
    for node in nodes(machine, name):
        node.unlink()
    machine.path("/opt/poplar/listing").unlink(missing_ok=True)
    step = job.uses(".", {"packages": "./absent"}, {"FAKE_GPUS": 0}).failed("device-not-exposed")
    assert any(option in step.error for option in ("--device", "--privileged", "--gpus"))
    assert "--network" not in step.error and "$job" in step.error


def test_a_node_of_another_group_names_the_group(job, machine, name):
    need_root()
    for node in nodes(machine, name):
        os.chown(node, 0, 4321)
        node.chmod(0o660)
    python = part("python-3.8") / "bin/python"
    job.env.update(ACCEL_ACTIONS_LAUNCHER_PYTHON=str(part("python-3.11") / "bin/python"))
    job.become_ordinary_user()
    step = job.uses("verify-device", {"python": python}, {"FAKE_GPUS": 0})
    assert "--group-add 4321" in step.failed("device-not-exposed").error
    job.become_ordinary_user(groups=[4321])
    job.uses("verify-device", {"python": python}).ok()


def test_a_real_cpu_build_never_passes(job, name):
    framework = MACHINES[name].packages[0]
    del job.env["PYTHONPATH"]
    job.uses("setup-accelerator").ok()
    job.uses("verify-device", {"framework": framework, "python": part(framework)}).failed("framework-cpu-only")
