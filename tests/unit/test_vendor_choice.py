"""Telling vendors apart."""

import itertools
import random

import pytest

from accel_actions import accelerators, frameworks
from accel_actions.accelerators import masks
from accel_actions.accelerators.base import FrameworkRun
from accel_actions.accelerators.inventory import Inventory
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.verification.diagnosis import diagnose
from tests.support import fake_cuda, vendors

PYTHON = Interpreter("python", "3.11.0", "/env", True, "", "", [], {})
TORCH_BUILDS = [
    ("cuda", {"version": "2.9.0+cu128", "build": {"cuda": "12.8"}, "names": ["NVIDIA GeForce MX450"]}),
    ("rocm", {"version": "2.5.1+rocm6.2", "build": {"hip": "6.2"}}),
    ("maca", {"version": "2.8.0+metax3.5.3.9", "build": {"cuda": "11.6"}}),
    ("maca", {"version": "2.1.2", "build": {"cuda": "11.6"}, "names": ["MXC500"]}),
]


@pytest.mark.parametrize(("name", "build"), list(itertools.product(["cuda", "rocm", "maca"], TORCH_BUILDS)))
def test_torchs_cuda_passes_only_for_the_vendor_that_it_was_built_for(name, build):
    vendor, job = accelerators.ACCELERATORS[name], Job({})
    target = vendor.frameworks.target("torch", job, PYTHON)
    run = FrameworkRun("torch", target, "GPU", job, PYTHON, Inventory(), build[1], "", passed=True)
    assert (diagnose("torch", vendor, run, [], imported=True) is None) == (build[0] == name)


def test_auto_goes_by_hardware_and_asks_when_there_are_two_kinds(machine):
    fake_cuda.add_toolkit(machine.path("/usr/local/cuda"), "12.8.0")
    vendors.add_intel_card(machine, "0000:00:02.0", 128)
    vendors.tpu(machine)
    assert accelerators.choose("auto", Job({})).name == "tpu"
    fake_cuda.add_card(machine)
    with pytest.raises(Failure, match="several kinds of accelerator: cuda, tpu"):
        accelerators.choose("auto", Job({}))
    machine.make_container()
    assert accelerators.choose("auto", Job({})).name == "tpu"


def test_tensorflow_cpu_beside_jax_is_not_the_jobs_framework(scratch):
    folder = str(vendors.install_frameworks(scratch, "tensorflow-cpu==2.19.1"))
    python = Interpreter("python", "3.11.0", "/env", True, "", "", [folder], {"jax": "/jax", "tensorflow": "/tf"})
    assert frameworks.in_use((), Job({}), python) == ["jax"]


def test_no_mask_invents_or_repeats_a_device():
    generator, devices = random.Random(4), ["a", "b", "c"]
    for _ in range(500):
        mask = "".join(generator.choices("0123-, ,²x", k=generator.randrange(8)))
        chosen = masks.select(devices, mask)
        assert chosen is None or sorted(chosen) == sorted(set(chosen) & set(devices)), mask
