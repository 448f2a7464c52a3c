"""The framework-level check: starts a probe in the job's Python and judges what it found."""

from __future__ import annotations

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from accel_actions import frameworks, probes
from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Target
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.probes.frameworks import EXPECTED
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Child, Deadline, Finished
from accel_actions.verification.probe_process import ProbeProcess

# Take no memory up front, fail where a framework would quietly use the CPU, and undo the job's debugging aids.
_PROBE_VARIABLES = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "JAX_DISABLE_JIT": "false",
    "JAX_TRANSFER_GUARD": "allow",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPP_MIN_LOG_LEVEL": "1",
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_enable_api_kernel_fallback": "0",
}
_JAX_CHOICES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "JAX_DEFAULT_DEVICE")
_BUSY = r"(?i)out.?of.?(device.)?memory|resource.?exhausted|ALLOC_FAILED|busy or unavailable|resource busy"


@dataclass(frozen=True)
class Proof:
    framework: str
    version: str
    devices: list[str]
    sees_every_device: bool
    names: Sequence[str] = ()  # of the devices, if the framework gives them


class FrameworkCheck:
    def __init__(self, name: str, vendor: Accelerator, job: Job, python: Interpreter | None, stack: ExitStack) -> None:
        self.name = name
        self._backend = frameworks.backend_of(name, job)
        self._vendor = vendor
        self._job = job
        self._python = python
        self._stack = stack
        self._child: Child | None = None

    def start_importing(self) -> None:
        """Gives the import a head start. Any reason not to is raised later, once the driver has been judged."""
        try:
            self._child = self._start(*self._plan())
        except Failure:
            return

    def prove(self, inventory: Inventory, deadline: Deadline) -> Proof:
        python, target = self._plan()
        child, self._child = self._child or self._start(python, target), None
        with child:
            finished = child.finish(deadline)
        found = probes.findings_in(finished.stdout)
        self._check_keras_backend(found.get("keras"))
        logged = Finished(finished.returncode, probes.without_findings(finished.stdout), finished.stderr)
        fault = found.get("error") or self._fault(found, logged)
        output = f"{logged.stdout}\n{logged.stderr}\n{fault}"
        facts = {**found.get("facts", {}), **found.get("described", {})}
        run = FrameworkRun(self._backend, target, python, facts, output, passed=not fault)
        failure = (self._steered_away(run) if fault else None) or self._vendor.explain(run, self._job, inventory)
        if failure:
            raise failure
        if fault:
            raise self._unexplained(run, inventory, found, [logged.tail(6), fault[:2000]])
        version = found.get("keras", run.facts)["version"]
        devices = [asked for asked, _, _ in found["computations"] if asked]
        name = f"keras on {self._backend}" if self.name == "keras" else self.name
        return Proof(name, version, devices, target.sees_every_device, facts.get("names", ()))

    def _plan(self) -> tuple[Interpreter, Target]:
        python = self._python
        for module in dict.fromkeys([self.name, self._backend]):
            if not python or (module != "numpy" and module not in python.modules):
                raise Failure(
                    "framework-missing",
                    f"{module} is not installed",
                    [
                        f"The job's Python is {python.executable}." if python else "There is no Python on PATH.",
                        f"Keras uses {module}; KERAS_BACKEND chooses another." if module != self.name else "",
                    ],
                    remedy="add it to packages or install it in an earlier step; "
                    "verify-device can also check another interpreter, named by python.",
                )
        assert python
        target = self._vendor.target(self._backend, self._job, python)
        if not target:
            raise Failure(
                "framework-cpu-only",
                f"{self.name} cannot use the {self._vendor.noun}",
                [f"{self._backend} has no support for {self._vendor.name}."],
                remedy="choose a framework, or a KERAS_BACKEND, that has.",
            )
        return python, target

    def _start(self, python: Interpreter, target: Target) -> Child:
        request = {
            "probe": target.probe,
            "device": target.device,
            "must_be_default": target.must_be_default,
            "through_keras": self.name == "keras",
            "keras_uses_it": target.keras_uses_it,
            "exclusive": self._vendor.exclusive,
        }
        command = [python.executable, str(Path(probes.__file__).with_name("framework.py")), json.dumps(request)]
        variables = {**self._job.variables, **_PROBE_VARIABLES, **target.variables}
        return self._stack.enter_context(ProbeProcess(command, variables, what=f"The {self.name} check"))

    def _check_keras_backend(self, keras: dict[str, str] | None) -> None:
        if keras and frameworks.as_backend(keras["backend"]) != self._backend:
            raise Failure(
                "framework-error",
                f"keras {keras['version']} runs on {keras['backend']}, not on {self._backend}",
                evidence.variables_set(self._job, "KERAS_BACKEND"),
                remedy="install Keras 3. Keras 2, which TensorFlow 2.15 and older bring, has no other backend.",
            )

    def _fault(self, found: dict[str, Any], logged: Finished) -> str:
        if "computations" not in found:
            return f"Python {logged.ending} before it had a result."
        devices = [asked for asked, _, _ in found["computations"] if asked]
        if not devices:
            return f"It lists no {self._vendor.noun}."
        for asked, ran_on, value in found["computations"]:
            if ran_on not in ([asked] if asked else devices):
                return f"Work meant for {asked or devices[0]} ran on {ran_on}."
            if value != EXPECTED:
                return f"On {ran_on} it computed {value}, not {EXPECTED}."
        return ""

    def _device_variables(self) -> Sequence[str]:
        if self._backend == "jax":
            return _JAX_CHOICES
        return ["KERAS_TORCH_DEVICE"] if (self.name, self._backend) == ("keras", "torch") else []

    def _steered_away(self, run: FrameworkRun) -> Failure | None:
        """A variable of the job's that sends the framework elsewhere."""
        for name in self._device_variables():
            first_choice = self._job.get(name).split(",")[0].strip().lower()
            if first_choice == "cpu" != run.target.device:
                return Failure(
                    "device-hidden",
                    f"{self.name} is told to use the CPU",
                    [f"{name}={self._job.get(name)} is set."],
                    remedy=f"remove {name}, or set it to {run.target.device}.",
                )
        return None

    def _unexplained(self, run: FrameworkRun, inventory: Inventory, found: dict[str, Any], facts: list[str]) -> Failure:
        noun = self._vendor.noun
        if run.facts and re.search(_BUSY, run.output):
            holders = [holder for device in inventory.devices for holder in device.holders]
            return evidence.busy(f"{self.name} finds the {noun} busy or full", holders, facts[-1])
        if any(value != EXPECTED for _, _, value in found.get("computations", [])):
            remedy = "reset or replace the device; if another runner gives the same value, the build is at fault."
            return Failure(
                "device-unhealthy", f"{run.title} computed a wrong value", facts, fix_in="runner", remedy=remedy
            )
        was_imported = "keras" in found if self.name == "keras" else bool(run.facts)
        return Failure(
            "framework-error",
            f"{run.title} cannot compute on the {noun}" if was_imported else f"{self.name} cannot be imported",
            [*facts, *evidence.variables_set(self._job, *self._device_variables())],
            remedy=f"mend the installation in {run.python.prefix}"
            + (f"; it needs {run.target.install}." if run.target.install else "."),
        )
