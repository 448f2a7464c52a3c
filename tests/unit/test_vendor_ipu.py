import pytest

from accel_actions.accelerators.base import Presence
from accel_actions.accelerators.ipu.devices import read_ids
from accel_actions.errors import Failure
from tests.support import vendors
from tests.support.vendor_calls import Bench

FRAMEWORKS = {"jax": ["jax"], "torch": ["torch", "poptorch"], "tensorflow": ["tensorflow"]}


@pytest.fixture
def ipu(machine):
    bench = Bench("ipu", machine, vendors.ipu(machine))
    bench.set_up()
    return bench


def test_a_bare_poplar_goes_on_the_search_paths(machine):
    sdk, exports = Bench("ipu", machine, vendors.ipu(machine)).set(LD_LIBRARY_PATH="").set_up()
    assert (sdk.version, exports.path) == ("3.3.0", [f"{sdk.path}/bin"])
    paths = [exports.variables[name] for name in ("CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")]
    assert paths == [f"{sdk.path}/include", f"{sdk.path}/lib", f"{sdk.path}/lib"]


@pytest.mark.parametrize("guard", ["", "1"])
def test_the_guard_stops_nothing_and_two_sdks_never_mix(machine, guard):
    for version in ("3.2.0", "3.10.0", "3.3.0"):
        vendors.add_unpacked_poplar_sdk(machine.path("/opt"), version)
    bench = Bench("ipu", machine).set(POPLAR_SDK_ENABLED=guard)
    assert bench.set_up()[0].version == "3.10.0"
    assert not bench.set_up()[1].variables
    bench.set_up("3.2")
    for name in ("POPLAR_SDK_ENABLED", "LD_LIBRARY_PATH", "PYTHONPATH"):
        assert "-3.2.0+" in bench.job.get(name) and "-3.10.0+" not in bench.job.get(name)
    assert "-3.2.0+" in bench.job.which("popc")


@pytest.mark.parametrize("body", ["echo 'A Poplar SDK has already been enabled.'; export X=1", "return 0"])
def test_a_script_that_returns_0_and_enables_nothing_fails(machine, body):
    root = vendors.add_unpacked_poplar_sdk(machine.path("/opt"), "3.3.0")
    next(root.glob("poplar-*/enable.sh")).write_text(body)
    with pytest.raises(Failure, match="sdk-broken"):
        Bench("ipu", machine).set_up()


def test_groups_and_inactive_partitions_are_not_counted():
    listing = """Partition: old [inactive]
-+- Id: [7], target: [Fabric], IPU#: [0]
Partition: mine [active]
-+- Id:  [0], type:    [PCIe], PCI Domain: [1]
-+- Id: [1], target: [Fabric], IPU#: [2]
-+- Id: [2], target: [Multi IPU]
 |--- Id: [0], DNC Id: [0]
Partition: other
-+- Id: [8], target: [Fabric], IPU#: [0]
"""
    assert read_ids(listing) == read_ids(listing.replace("\n", "\r\n")) == [0, 1]
    assert read_ids("Partition: only\n-+- Id: [0], target: [Fabric]") == [0]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_framework_computes(ipu, framework):
    found = ipu.install(*FRAMEWORKS[framework]).verify(framework, min_devices=2)
    assert (found["device-name"], found["architecture"], found["driver-version"]) == ("IPU C600", "ipu21", "1.2.9")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_model_passes_only_when_it_was_asked_for(machine, framework):
    bench = Bench("ipu", machine, vendors.ipu(machine, 0)).install(*FRAMEWORKS[framework]).set(TF_POPLAR_FLAGS="--own")
    bench.fails("no-device", framework)
    assert bench.set_up(simulated=3)[1].variables["TF_POPLAR_FLAGS"] == "--own --use_ipu_model"
    assert not bench.set_up(simulated=3)[1].variables
    found = bench.verify(framework, min_devices=3)
    assert (found["device-name"], found["report"]["simulated"]) == ("IPU model", True)
    bench.after_setup_with(simulated_devices=0).fails("simulator", framework)
    vendors.ipu(machine, 2)
    bench.fails("simulator", framework)


def test_jax_is_asked_whether_it_emulates_and_other_frameworks_switches_do_not_matter(ipu):
    assert ipu.install("jax").set(POPTORCH_IPU_MODEL="1", JAX_IPU_USE_MODEL="false").verify("jax")["device-count"] == 2
    ipu.set(**vendors.behaviour(jax={"backend": "ipu", "target_type": "IPU_MODEL"})).fails("simulator", "jax")


def test_the_model_has_the_machines_memory(machine):
    machine.file("/proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\n")
    bench = Bench("ipu", machine, vendors.ipu(machine, 0))
    bench.set_up(simulated=1)
    assert bench.verify(min_free_memory="4GiB")["device-memory"] == 8192
    bench.fails("device-busy", min_free_memory="5GiB")


def test_the_model_needs_the_sdk(machine):
    Bench("ipu", machine).after_setup_with(simulated_devices=2).fails("driver-missing")


def test_a_pod_is_on_no_bus(machine):
    bench = Bench("ipu", machine, vendors.ipu(machine, 0)).set(IPUOF_VIPU_API_PARTITION_ID="mine")
    bench.set_up()
    assert bench.presence() is Presence.EXPOSED
    assert "run the job on the host" in bench.fails("no-device")
    machine.file("/opt/poplar/listing", "-+- Id: [0], target: [Fabric]\n")
    assert bench.verify()["device-count"] == 1


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("listing", "a format of the future", "no-device"),
        ("attributes", "ipu error state: memory errors", "device-unhealthy"),
        ("attributes", "user process id: 77\nuser executable: train", "device-busy"),
    ],
)
def test_a_framework_overrules_gc_info_or_confirms_it(ipu, machine, file, text, cause):
    machine.file(f"/opt/poplar/{file}", text)
    ipu.install("jax").fails(cause)
    assert ipu.verify("jax")["report"]["computed"] and ipu.warnings
    ipu.set(**vendors.behaviour(jax={"backend": "ipu", "on_init": "raise OSError('cannot attach')"}))
    assert "cannot attach" in ipu.fails(cause, "jax")


def test_wrong_builds(ipu):
    ipu.install("torch", "tensorflow", "jax", "jaxlib==0.3.15+ipu.sdk320")
    ipu.set(**vendors.behaviour(jax={}, tensorflow={}))
    assert "PopTorch" in ipu.fails("framework-cpu-only", "torch")
    assert "Graphcore" in ipu.fails("framework-cpu-only", "tensorflow")
    assert "3.3.0" in ipu.fails("driver-mismatch", "jax")


def test_simulated_cpus_are_no_ipu_model(machine):
    bench = Bench("ipu", machine, vendors.ipu(machine, 0))
    bench.set_up()
    bench.after_setup_with(accelerator="cpu", simulated_devices=2).fails("no-device")
