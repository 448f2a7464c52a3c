import pytest

from accel_actions.accelerators.maca import mx_smi
from tests.support import vendors
from tests.support.machine import script
from tests.support.vendor_calls import Bench

OLD_TABLE = """
| 0    MXC500 VF   | 0000:21:00.2    | 0%  |
| N/A  N/A         | 30000/32768 MiB |     |
| Process:                                 |
|  0      4242     train          29000    |
|  0      4243     idle           0        |
"""


@pytest.fixture
def maca(machine):
    return Bench("maca", machine, vendors.maca(machine))


def test_setup(maca, machine):
    machine.file("/opt/maca/Version.txt", "\ufeffVersion: 3.8.0.3-c600u\r\n")
    sdk, exports = maca.set_up()
    root = sdk.path
    assert sdk.version == "3.8.0.3"
    assert exports.variables == {
        "MACA_PATH": str(root),
        "CUCC_PATH": f"{root}/tools/cu-bridge",
        "CUCC_CMAKE_ENTRY": "2",
        "LD_LIBRARY_PATH": f"{root}/lib:{root}/mxgpu_llvm/lib",
    }
    assert all(map(maca.job.which, ("mxcc", "cucc", "cmake_maca", "mx-smi")))


def test_the_old_layout_and_who_holds_the_memory(maca, machine):
    machine.file("/opt/mxdriver/table", OLD_TABLE)
    machine.file("/opt/mxdriver/list")
    assert maca.verify()["device-name"] == "MXC500 VF"
    message = maca.fails("device-busy", min_free_memory="50%")
    assert "2768 MiB free" in message and "pid 4242 (train)" in message and "4243" not in message


def test_the_persistence_mode_is_no_part_of_the_name():
    table = "| 0     MetaX C500       Off | 0000:21:00.0 | 0%   Native |\n| 35C  57W | 858/65536 MiB | Available |\n"
    assert [(device.name, device.memory) for device in mx_smi.read_table(table)] == [("MetaX C500", 65536)]


def test_the_list_adds_gpus_that_share_a_row(maca, machine):
    machine.file("/opt/mxdriver/table", OLD_TABLE)
    assert maca.verify()["device-count"] == 2


def test_not_available_is_not_available(maca, machine):
    line = "GPU#1  MXC500  0000:51:00.0  Not Available(reset) (UUID: GPU-b)"
    assert mx_smi.read_list(line)[0].details == {"address": "0000:51:00.0", "available": False, "uuid": "GPU-b"}
    machine.file("/opt/mxdriver/list", line)
    maca.fails("device-unhealthy")
    assert maca.set(MACA_VISIBLE_DEVICES="0").verify()["device-count"] == 1


@pytest.mark.parametrize(("mask", "free"), [("1", [64735]), ("GPU-aaaa-1, 0", [64735, 64736]), ("S0", [None, None])])
def test_masks(maca, mask, free):
    assert [device.free_memory for device in maca.set(MACA_VISIBLE_DEVICES=mask).inventory().devices] == free


def test_the_framework_counts_what_an_unknown_mask_leaves(maca):
    maca.install("paddle").set(MACA_VISIBLE_DEVICES="S0", **vendors.behaviour(paddle={"devices": 1}))
    assert maca.verify("paddle")["device-ids"] == [0]
    maca.fails("too-few-devices", "paddle", min_devices=2)
    maca.set(MACA_VISIBLE_DEVICES="").fails("device-hidden")


@pytest.mark.parametrize("body", ["echo 'a format of the future'", "kill -SEGV $$"])
def test_an_unreadable_tool_cannot_fail_a_healthy_job(maca, machine, body):
    script(machine.path("/opt/mxdriver/bin/mx-smi"), body)
    maca.fails("no-device")
    assert maca.install("torch").verify("torch", min_devices=2, device_name="MetaX C500")["device-count"] == 2


def test_paddle_needs_its_plugin_and_must_stay_on_the_device(maca):
    maca.install("paddle").set(**vendors.behaviour(paddle={"devices": 0})).fails("framework-cpu-only", "paddle")
    assert "ran on cpu" in maca.set(**vendors.behaviour(paddle={"runs_on": "cpu"})).fails("framework-error", "paddle")
