"""The Level Zero and HIP probes: against the real libraries, and against stand-ins built with the real headers."""

import ctypes
from pathlib import Path

import pytest

from accel_actions.accelerators.xpu.probe import api
from tests.support import vendors
from tests.support.parts import missing, part
from tests.support.vendor_calls import Bench


@pytest.fixture
def xpu(machine):
    return Bench("xpu", machine, vendors.xpu(machine))


@pytest.fixture
def rocm(machine):
    return Bench("rocm", machine, vendors.rocm(machine))


def test_struct_sizes_match_the_header(xpu):
    library = ctypes.CDLL(f"{xpu.job.get('LD_LIBRARY_PATH')}/libze_loader.so.1")
    structs = [api.DriverProperties, api.DeviceProperties, api.MemoryProperties, api.QueueGroupProperties]
    structs += [api.ContextDescription, api.QueueDescription, api.AllocationDescription, api.MemoryState]
    assert list((ctypes.c_size_t * 8).in_dll(library, "sizes")) == list(map(ctypes.sizeof, structs))


@pytest.mark.parametrize(
    ("devices", "count", "memory"), [("dd", 2, 49152), ("tttt", 4, 24576), ("icd", 1, 49152)], ids=str
)
def test_level_zero_lists_discrete_gpus_or_their_tiles(xpu, devices, count, memory):
    found = xpu.set(FAKE_ZE_DEVICES=devices).verify()
    assert (found["device-count"], found["device-memory"], found["device-name"]) == (count, memory, "Synthetic Max")
    assert (found["driver-version"], found["report"]["devices"][0]["pci-id"]) == ("1.3.30000", "0x0bda")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"FAKE_ZE_DEVICES": "c"}, "driver-missing"),
        ({"FAKE_ZE_DEVICES": "i"}, "wrong-device"),
        ({"FAKE_ZE_DEVICES": "", "ZE_AFFINITY_MASK": "0.1"}, "device-hidden"),
        ({"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}, "device-hidden"),
        ({"FAKE_ZE_INIT": "0x70000001"}, "device-unhealthy"),
        ({"FAKE_ZE_INIT": "0x70010000"}, "device-not-exposed"),
        ({"FAKE_ZE_INIT": "crash"}, "device-unhealthy"),
    ],
)
def test_level_zero_failures(xpu, variables, cause):
    xpu.set(**variables).fails(cause)


def test_an_integrated_gpu_that_torch_sees_makes_up_for_no_lost_card(xpu):
    xpu.install("torch").set(FAKE_ZE_DEVICES="di").fails("too-few-devices", "torch", min_devices=2)


def test_an_integrated_gpu_alone_can_be_asked_for_by_name(machine):
    vendors.add_intel_card(machine, "0000:00:02.0", 128)
    found = Bench("xpu", machine, vendors.xpu(machine, 0)).set(FAKE_ZE_DEVICES="i").verify()
    assert found["report"]["devices"][0]["integrated"]


@pytest.mark.parametrize("framework", ["torch", "jax", "tensorflow"])
def test_a_framework_that_computes_overrules_level_zero(xpu, framework):
    assert xpu.install(framework).set(FAKE_ZE_INIT="crash").verify(framework, min_devices=2)["device-ids"] == [0, 1]


def test_torch_gets_intels_extension_and_its_failures_are_explained(xpu):
    xpu.install("torch").set(**vendors.behaviour(torch={"build": {"xpu": "1"}, "devices": 0}))
    assert "SYCL_UR_TRACE" in xpu.fails("framework-error", "torch")
    clash = "raise ImportError('libur_loader.so.0: version `LIBUR_LOADER_0.11` not found')"
    assert "setvars.sh" in xpu.set(**vendors.behaviour(torch={"on_import": clash})).fails("framework-error", "torch")
    xpu.install("intel_extension_for_pytorch").set(**vendors.behaviour(torch={"build": {}, "devices": 0}))
    assert xpu.verify("torch")["report"]["computed"]


def test_the_real_oneapi_has_a_cpu_device_which_is_no_xpu(job, machine):
    prefix = part("oneapi")
    setup = job.uses("setup-accelerator", {"accelerator": "oneapi", "sdk-path": prefix}).ok()
    assert "LD_LIBRARY_PATH" not in setup.exported
    assert f"Compiler {setup.outputs['sdk-version']} " in job.run("icpx --version").ok().stdout
    assert "[opencl:cpu]" in job.run("sycl-ls").ok().stdout
    job.uses("verify-device").failed("no-device")
    vendors.add_intel_card(machine, "0000:03:00.0", 128)
    assert "zeInit returned 0x78000001" in job.uses("verify-device").failed("driver-missing").error


def test_hip_names_and_tries_each_gpu(rocm, machine):
    vendors.build_library("fake_hip.c", machine.path("/opt/rocm/lib/libamdhip64.so.6"))
    devices = rocm.verify(device_name="*by HIP")["report"]["devices"]
    assert [(gpu["free-memory"], gpu["architecture"], gpu["passed"]) for gpu in devices] == [
        (61440, "gfx942", "memory test")
    ] * 2
    rocm.set(FAKE_FULL="1").fails("device-busy")


def test_a_crash_on_one_gpu_does_not_hide_a_wrong_value_on_another(rocm, machine):
    vendors.build_library("fake_hip.c", machine.path("/opt/rocm/lib/libamdhip64.so.6"))
    assert rocm.install("torch").set(FAKE_CRASHING="1").verify("torch")["report"]["computed"]
    assert "did not give back" in rocm.set(FAKE_FORGETFUL="0").fails("device-unhealthy", "torch")


def test_an_xpus_free_memory_comes_from_sysman_or_from_having_no_holder(xpu, machine):
    assert xpu.verify(min_free_memory="90%")["report"]["devices"][0]["free-memory"] == 49152
    with machine.path("/dev/dri/renderD129").open():
        assert xpu.verify()["report"]["devices"][0]["free-memory"] is None
        assert "does not say" in xpu.install("torch").fails("device-busy", "torch", min_free_memory="90%")
        assert "4096 MiB free" in xpu.set(FAKE_ZE_FREE="2").fails("device-busy", min_free_memory="90%")
    assert "out of memory" in xpu.set(FAKE_FULL="1").fails("device-busy")


def test_the_checks_own_import_is_no_holder_of_an_xpus_memory(xpu, machine):
    node = machine.path("/dev/dri/renderD129")
    torch = {"build": {"xpu": "1"}, "devices": 2, "on_import": f"node = open({str(node)!r})"}
    xpu.install("torch").set(**vendors.behaviour(torch=torch))
    with node.open() as held:
        xpu.on_waiting = held.close
        assert xpu.verify("torch", min_free_memory="90%", wait=30)["report"]["computed"]


def test_the_real_hip_finds_no_gpu_but_a_wheels_own_may(rocm, machine):
    library = next(Path("/usr/lib").glob("*/libamdhip64.so.5"), None) or missing("needs Debian's libamdhip64-5")
    machine.path("/opt/rocm/lib/libamdhip64.so.5").symlink_to(library)
    assert "100 hipErrorNoDevice" in rocm.fails("driver-mismatch")
    assert rocm.install("torch").verify("torch", min_devices=2)["report"]["computed"]
