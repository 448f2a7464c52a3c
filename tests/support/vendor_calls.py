"""Calls a vendor in this process, on a synthetic machine."""

import os
import sys
from dataclasses import replace

import pytest

from accel_actions.accelerators import ACCELERATORS
from accel_actions.accelerators.base import Setup
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.options import parse_options
from accel_actions.setup.sdk import installed_sdks
from accel_actions.system.interpreter import inspect
from accel_actions.system.process import Deadline
from accel_actions.verification.options import VerifyOptions
from accel_actions.verification.verify import verify
from accel_actions.versions import has_prefix
from tests.support import fake_cuda
from tests.support.vendors import install_frameworks


class Bench:
    """A job on `machine`. Its Python sees no framework but the stand-ins that the test installs."""

    def __init__(self, name, machine, variables=()):
        self.vendor, self.machine = ACCELERATORS[name], machine
        self.packages, self.warnings = machine.root.parent / "packages", []
        self.lines, self.on_waiting = [], lambda: None
        start = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(self.packages), "TPU_SKIP_MDS_QUERY": "1"}
        self.job = Job({**start, "PYTHONDONTWRITEBYTECODE": "1", **dict(variables)})

    def install(self, *names):
        install_frameworks(self.packages, *names)
        return self

    def set(self, **variables):
        self.job.variables.update({name: os.fspath(value) for name, value in variables.items()})
        return self

    def set_up(self, version="", frameworks=(), simulated=0):
        """Returns the SDK, and what was exported."""
        state, self.job = self.job.state, Job(self.job.variables)
        python = inspect(sys.executable, self.job)
        found = installed_sdks(self.vendor, self.job, python)
        sdk = next((sdk for sdk in found if has_prefix(sdk.version, version)), None)
        setup = Setup(sdk, python, bool(version), frameworks, simulated)
        self.vendor.sdks.activate(self.job, setup)
        self.vendor.sdks.finish(self.job, setup)
        exports = self.job.exports()
        tag = self.vendor.builds.sdk_tag(sdk.version if sdk else "")
        self.job.state = replace(state, simulated_devices=simulated, sdk_tag=tag)
        return sdk, exports

    def after_setup_with(self, **state):
        self.job.state = replace(self.job.state, **state)
        return self

    def presence(self):
        return self.vendor.devices.presence(self.job)

    def inventory(self, compute=False):
        return self.vendor.devices.inventory(self.job, Deadline(120), compute=compute)

    def verify(self, framework="none", **inputs):
        inputs = {"framework": framework, "wait": 0, "python": sys.executable, **inputs}
        options = parse_options(VerifyOptions, {name.replace("_", "-"): str(value) for name, value in inputs.items()})
        return verify(self.vendor, self.job, options, self).outputs

    def failure(self, framework="none", **options):
        with pytest.raises(Failure) as raised:
            self.verify(framework, **options)
        return raised.value

    def fails(self, cause, framework="none", **options):
        failure = self.failure(framework, **options)
        assert failure.cause == cause, str(failure)
        return str(failure)

    def warning(self, text):
        self.warnings.append(text)

    def info(self, text):
        self.lines.append(text)
        if "Waiting up to" in text:
            self.on_waiting()


def time_out_at(file, monkeypatch):
    """The check's time runs out when the file appears, however long that takes."""

    class UntilItAppears(Deadline):
        remaining = property(lambda _: 0 if file.exists() else 0.05)

    monkeypatch.setattr("accel_actions.verification.verify.Deadline", UntilItAppears)


def cuda_bench(machine, session_folder):
    fake_cuda.add_gpu(machine)
    return Bench("cuda", machine).set(LD_LIBRARY_PATH=fake_cuda.shared_driver(session_folder))
