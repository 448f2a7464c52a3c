"""How each framework reaches an IPU, and why it did not."""

from __future__ import annotations

from accel_actions.accelerators import blame
from accel_actions.accelerators.base import FrameworkRun, Frameworks, Target
from accel_actions.accelerators.inventory import Fault
from accel_actions.accelerators.ipu import model
from accel_actions.accelerators.ipu.builds import IpuBuilds
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.versions import dotted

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


class IpuFrameworks(Frameworks):
    packages = r"^pop(torch|art|dist)"

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        if framework == "jax" and model.count(job):
            return _TARGETS[framework]._replace(sees_every_device=True)
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun) -> Fault | None:
        switches = model.switches_on(run.job, run.framework)
        # The emulator gives JAX the same platform as the hardware.
        is_emulated = any("IPU_MODEL" in kind for kind in run.facts.get("target_types", []))
        if not run.inventory.simulated and (switches or is_emulated):
            return model.not_asked_for(switches)
        if run.passed:
            return None
        if run.framework == "torch" and "poptorch" not in run.python.modules:
            return blame.wrong_build(run, "has no PopTorch beside it, so it would run on the CPU")
        if run.framework == "tensorflow" and "cannot import name 'ipu'" in run.output:
            return blame.wrong_build(run, "is not Graphcore's build")
        return _explain_jax(run) if run.framework == "jax" else None


def _explain_jax(run: FrameworkRun) -> Fault | None:
    jaxlib, builds = run.python.distributions.get("jaxlib", ""), IpuBuilds()
    built_for, available = builds.read_mark(jaxlib.partition("+")[2]), builds.read_tag(run.job.state.sdk_tag)
    if jaxlib and built_for is None and "nknown backend" in run.output:
        return blame.wrong_build(run, f"has jaxlib {jaxlib}, which is not Graphcore's")
    if built_for and available and built_for != available:
        return blame.in_workflow(
            "driver-mismatch",
            f"jaxlib {jaxlib} was built for another Poplar SDK",
            f"The job's SDK is {dotted(available)}.",
            remedy="install the jaxlib for this SDK, which fetch-wheels picks, or set sdk-version.",
        )
    return None
