import subprocess

import pytest

from accel_actions.accelerators.base import Presence
from accel_actions.accelerators.xpu.probe.selector import selected
from accel_actions.errors import Failure
from tests.support import vendors
from tests.support.vendor_calls import Bench


@pytest.fixture
def root(machine):
    return vendors.add_oneapi(machine.path("/opt/intel/oneapi"), "2025.1")


def test_a_later_step_can_still_source_the_script(machine, root):
    bench = Bench("xpu", machine)
    assert bench.set_up()[1].variables["OCL_ICD_FILENAMES"] == "libocl.so"
    subprocess.run(["bash", "-ec", f". '{root}/setvars.sh'; icpx"], env=bench.job.variables, check=True)


def test_the_flag_of_another_installation_does_not_stop_this_one(machine, root):
    assert Bench("xpu", machine).set(SETVARS_COMPLETED="1").set_up()[1].path == [f"{root}/compiler/2025.1/bin"]


def test_a_unified_release_is_chosen_by_its_version(machine, root):
    release = vendors.add_oneapi(root / "2024.2", "2024.2", "oneapi-vars.sh")
    bench = Bench("xpu", machine)
    assert bench.set_up("2024")[1].variables["ONEAPI_ROOT"] == str(release)
    (root / "setvars.sh").unlink()
    assert bench.vendor.sdks.at(root, bench.job).path == release


@pytest.mark.parametrize("body", [*(f"export A=1; return {n}" for n in (3, 4, 7, 254, 255)), "export ONEAPI_ROOT=/x"])
def test_statuses_that_fail(machine, root, body):
    (root / "setvars.sh").write_text(f"echo 'its own words'; {body}")
    with pytest.raises(Failure, match=r"(?s)sdk-broken.*its own words"):
        Bench("xpu", machine).set_up()


def test_warnings_pass_and_intels_conda_stays_out(machine, root):
    (root / "setvars.sh").write_text("export MKLROOT=/mkl CONDA_PREFIX=/intelpython; return 250")
    assert Bench("xpu", machine).set_up()[1].variables == {"MKLROOT": "/mkl", "ONEAPI_ROOT": str(root)}


def test_an_environment_with_its_own_runtime_is_left_alone_unless_it_asks(machine, root):
    bench = Bench("xpu", machine).install("intel-sycl-rt==2025.2.1")
    assert not bench.set_up()[1].variables
    assert "LD_LIBRARY_PATH" in bench.set_up("2025.1")[1].variables


def test_auto_never_takes_an_integrated_gpu(machine):
    bench = Bench("xpu", machine)
    machine.pci("0000:17:00.0", 0x8086, 0x1563, 0x020000)
    vendors.add_intel_card(machine, "0000:00:02.0", 128)
    assert bench.presence() is Presence.ABSENT
    vendors.add_intel_card(machine, "0000:03:00.0", 129, exposed=False)
    assert bench.presence() is Presence.ON_THE_BUS
    bench.install("torch").set(**vendors.behaviour(torch={"build": {"xpu": "1"}})).fails("device-not-exposed", "torch")


@pytest.mark.parametrize(
    ("selector", "kept"),
    [
        ("", [0, 1, 2]),
        ("opencl:gpu;level_zero:gpu", [0, 1, 2]),
        ("LEVEL_ZERO:0,2", [0, 2]),
        ("*:1", [1]),
        ("opencl:*", []),
        ("*:cpu", []),
        ("!level_zero:1", [0, 2]),
        ("level_zero:*;!level_zero:0", [1, 2]),
        ("level_zero:*.*", [0, 1, 2]),
    ],
)
def test_the_selector(selector, kept):
    assert selected(3, selector) == kept


def test_an_older_xpu_torch_is_not_called_a_cpu_build(machine):
    vendors.add_intel_card(machine, "0000:03:00.0", 129)
    torch = {"version": "2.5.1+xpu", "build": {}, "on_init": "raise OSError('its own words')"}
    message = Bench("xpu", machine, vendors.behaviour(torch=torch)).install("torch").fails("driver-missing", "torch")
    assert "its own words" in message and "CPU-only" not in message
