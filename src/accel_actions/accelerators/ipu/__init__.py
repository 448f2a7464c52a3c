"""Graphcore IPUs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Iterable

from accel_actions.accelerators import evidence
from accel_actions.accelerators import marks as marks
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Sdk, Setup, Target
from accel_actions.accelerators.ipu import devices, model, sdk
from accel_actions.accelerators.ipu.builds import IpuBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers
from accel_actions.versions import dotted
from accel_actions.versions import numbers as numbers

# A framework attaches to as many IPUs as it is told to, not to all that there are.
_TARGETS = {
    "jax": Target("jax", "ipu", "Graphcore's jax, and its jaxlib for this SDK", sees_every_device=False),
    "torch": Target(
        "poptorch",
        "ipu",
        "the poptorch wheel from the Poplar SDK",
        {"POPTORCH_WAIT_FOR_IPU": "0"},
        sees_every_device=False,
        keras_uses_it=False,
    ),
    "tensorflow": Target(
        "tensorflow", "IPU", "the tensorflow wheel from the Poplar SDK", sees_every_device=False, keras_uses_it=False
    ),
}


class Ipu(Accelerator):
    name = "ipu"
    builds = IpuBuilds()
    noun = "IPU"
    aliases = ("poplar",)
    can_simulate = True
    listing_is_final = False

    def presence(self, job: Job) -> Presence:
        return devices.presence(job)

    def sdk_folders(self, job: Job, python: Interpreter | None) -> Iterable[Path]:
        return sdk.folders(job)

    def sdk_at(self, folder: Path, job: Job) -> Sdk | None:
        return sdk.at(folder, job)

    def activate(self, job: Job, setup: Setup) -> None:
        sdk.activate(job, setup)
        if setup.simulated_devices:
            model.turn_on(job, setup.simulated_devices)

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        return model.inventory(job) if model.count(job) else devices.inventory(job, deadline)

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        if framework == "jax" and model.count(job):
            return replace(_TARGETS[framework], sees_every_device=True)
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        switches = model.switches_on(job, run.framework)
        if not inventory.simulated and (switches or run.facts.get("simulated")):
            return model.not_asked_for(switches)
        if run.passed:
            return None
        if run.framework == "torch" and "poptorch" not in run.python.modules:
            return evidence.wrong_build(self, run, "has no PopTorch beside it, so it would run on the CPU")
        if run.framework == "tensorflow" and "cannot import name 'ipu'" in run.output:
            return evidence.wrong_build(self, run, "is not Graphcore's build")
        return self._explain_jax(run, job) if run.framework == "jax" else None

    def _explain_jax(self, run: FrameworkRun, job: Job) -> Failure | None:
        jaxlib = run.python.distributions.get("jaxlib", "")
        built_for, available = self.builds.read_mark(jaxlib.partition("+")[2]), self.builds.read_tag(job.state.sdk_tag)
        if jaxlib and built_for is None and "nknown backend" in run.output:
            return evidence.wrong_build(self, run, f"has jaxlib {jaxlib}, which is not Graphcore's")
        if built_for and available and built_for != available:
            return Failure(
                "driver-mismatch",
                f"jaxlib {jaxlib} was built for another Poplar SDK",
                [f"The job's SDK is {dotted(available)}."],
                remedy="install the jaxlib for this SDK, which fetch-wheels picks, or set sdk-version.",
            )
        return None
