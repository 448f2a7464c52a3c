import os
import shutil

import pytest

from accel_actions import accelerators
from accel_actions.accelerators.base import Presence
from accel_actions.errors import Failure
from tests.support import vendors
from tests.support.vendor_calls import Bench


@pytest.fixture
def npu(machine):
    bench = Bench("npu", machine, vendors.npu(machine))
    bench.set_up()
    return bench


def test_huaweis_other_devices_are_no_npu(machine):
    machine.pci("0000:05:00.0", 0x19E5, 0x1711, 0x030000, driver="hibmc-drm")
    machine.pci("0000:7d:00.0", 0x19E5, 0xA222, 0x020000, driver="hns3")
    assert Bench("npu", machine).presence() is Presence.ABSENT
    assert (accelerators.ALIASES["ascend"], accelerators.ALIASES["cann"]) == ("npu", "npu")


def test_the_driver_alone_lists_the_chips(machine):
    found = Bench("npu", machine, vendors.npu(machine)).verify()
    assert (found["device-name"], found["architecture"], found["driver-version"]) == ("Ascend 910B2", "910B2", "25.5.1")
    devices = [(device["identity"], device["free-memory"]) for device in found["report"]["devices"]]
    assert (devices, found["report"]["computed"]) == ([("davinci4", 62110), ("davinci5", 62110)], False)


def test_a_chip_without_hbm(npu):
    assert [device.free_memory for device in npu.set(FAKE_NO_HBM="1").inventory().devices] == [5489, 5489]


@pytest.mark.parametrize("newer_layout", [False, True])
def test_a_release_is_chosen_by_its_version(machine, newer_layout):
    bench = Bench("npu", machine, vendors.npu(machine))
    root = vendors.add_cann(machine, "8.0.0", newer_layout)
    variables = bench.set_up("8.0")[1].variables
    assert (variables["ASCEND_HOME_PATH"], variables["ASCEND_OPP_PATH"]) == (str(root), f"{root}/opp")
    driver = machine.path("/usr/local/Ascend/driver/lib64")
    assert variables["LD_LIBRARY_PATH"] == f"{root}/lib64:{driver}:{driver}/driver"
    assert not bench.set_up("8.0")[1].variables


def test_sdk_path_may_be_a_folder_above_the_release(npu, machine):
    for folder in ("/usr/local/Ascend", "/usr/local/Ascend/ascend-toolkit"):
        assert npu.vendor.sdks.at(machine.path(folder), npu.job).version == "8.2.RC1"


def test_the_runtime_package_in_a_folder_that_the_installer_recorded(machine):
    machine.file("/etc/Ascend/ascend_cann_install.info", "Install_Path=/data/Ascend\n")
    root = machine.file("/data/Ascend/nnae/latest/lib64/libascendcl.so").parents[1]
    machine.file("/data/Ascend/nnae/set_env.sh", f"export ASCEND_NNAE_HOME={root} LD_LIBRARY_PATH={root}/lib64")
    assert Bench("npu", machine).set_up()[1].variables["ASCEND_HOME_PATH"] == str(root)


def test_a_script_that_sets_nothing_fails(machine):
    (vendors.add_cann(machine, "8.5.0", newer_layout=True) / "set_env.sh").write_text("echo 'its own words'")
    with pytest.raises(Failure, match=r"(?s)sdk-broken.*its own words"):
        Bench("npu", machine).set_up()


@pytest.mark.parametrize(("mask", "masks"), [("1", "1"), ("0,1", "0,1"), ("0,x,1", "0")])
def test_masks(npu, mask, masks):
    assert npu.set(ASCEND_RT_VISIBLE_DEVICES=mask).verify()["device-masks"] == masks
    npu.set(ASCEND_RT_VISIBLE_DEVICES="").fails("device-hidden")
    assert "rising order" in npu.set(ASCEND_RT_VISIBLE_DEVICES="1,0").fails("device-hidden")


def test_alarms(npu):
    assert npu.set(FAKE_ALARM="2").verify()["report"]["computed"] and "major alarm" in npu.warnings[0]
    assert "card 4" in npu.set(FAKE_ALARM="3").fails("device-unhealthy")


def test_a_busy_chip(npu):
    npu.set(FAKE_HOLDER=str(os.getpid()))
    assert f"pid {os.getpid()} " in npu.fails("device-busy", min_free_memory="99%")
    assert "out of memory" in npu.set(FAKE_FULL="1").fails("device-busy")
    assert "another container" in npu.set(FAKE_DCMI_ERROR="-8020").fails("device-busy")


def test_a_container_without_the_drivers_folder(npu, machine):
    shutil.rmtree(machine.path("/usr/local/Ascend/driver"))
    assert "mount /usr/local/Ascend/driver" in npu.fails("driver-missing")


def test_both_frameworks_use_their_cpu_build_with_a_plugin(npu):
    assert "install torch-npu" in npu.install("torch").fails("framework-cpu-only", "torch")
    for framework in ("torch", "paddle"):
        found = npu.install(framework, "torch_npu", "torch-npu==2.7.1").verify(framework)["report"]
        assert (found["frameworks"][0]["devices"], found["packages"]) == (["npu:0", "npu:1"], {"torch-npu": "2.7.1"})


@pytest.mark.parametrize(
    ("error", "words"), [("SetPrecisionMode: error code is 500001", "decorator"), ("no symbol", "does not go with")]
)
def test_torchs_usual_failures(npu, error, words):
    npu.install("torch", "torch_npu", "torch==2.8.0+cpu", "torch-npu==2.7.1")
    npu.set(**vendors.behaviour(torch={"build": {}, "on_init": f"raise RuntimeError({error!r})"}))
    assert words in npu.fails("framework-error", "torch")
