"""How each framework reaches a TPU, and why it did not."""

from __future__ import annotations

from accel_actions.accelerators import blame, faults
from accel_actions.accelerators.base import FrameworkRun, Frameworks, Target
from accel_actions.accelerators.inventory import Fault
from accel_actions.accelerators.tpu import libtpu, ownership

_TARGETS = {
    "jax": Target("jax", "tpu", '"jax[tpu]"'),
    # On v2 and v3, one torch_xla process does not reach every core.
    "torch": Target("torch_xla", "TPU", '"torch_xla[tpu]"', sees_every_device=False),
    "tensorflow": Target("tensorflow", "TPU", "tensorflow-tpu", keras_uses_it=False),
}


class TpuFrameworks(Frameworks):
    targets = _TARGETS
    packages = "^libtpu"

    def explain(self, run: FrameworkRun) -> Fault | None:
        if run.passed:
            return None
        if run.framework == "torch" and "torch_xla" not in run.python.modules:
            return blame.wrong_build(run, "has no torch_xla beside it, so it would run on the CPU")
        return ownership.explain(run) or _not_loaded(run)


def _not_loaded(run: FrameworkRun) -> Fault | None:
    job = run.job
    if job.get("TPU_LOAD_LIBRARY") == "0":
        return faults.hidden("TPU", job, "TPU_LOAD_LIBRARY")
    if run.framework == "torch" and job.get("PJRT_DEVICE") not in ("", "TPU"):
        return faults.hidden("TPU", job, "PJRT_DEVICE")
    if not run.facts:
        return None
    if not libtpu.find(job, run.python):
        return blame.wrong_build(run, "has no libtpu, so it would run on the CPU")
    if run.framework == "tensorflow" and not job.get(libtpu.PLUGIN):
        remedy = "run setup-accelerator with `framework: tensorflow`, after or while installing it."
        evidence = f"{libtpu.PLUGIN} is not set."
        return blame.in_workflow("framework-cpu-only", "tensorflow cannot use the TPU", evidence, remedy=remedy)
    return None
