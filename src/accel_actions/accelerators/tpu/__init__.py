"""Google TPUs. Nothing here loads libtpu, which takes the chips and asks the cloud's metadata server."""

from __future__ import annotations

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory, Presence, Setup, Target
from accel_actions.accelerators.tpu import chips, libtpu, ownership
from accel_actions.accelerators.tpu.builds import TpuBuilds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline
from accel_actions.versions import Numbers as Numbers

_TARGETS = {
    "jax": Target("jax", "tpu", '"jax[tpu]"'),
    # On v2 and v3, one torch_xla process does not reach every core.
    "torch": Target("torch_xla", "TPU", '"torch_xla[tpu]"', sees_every_device=False),
    "tensorflow": Target("tensorflow", "TPU", "tensorflow-tpu", keras_uses_it=False),
}


class Tpu(Accelerator):
    name = "tpu"
    builds = TpuBuilds()
    noun = "TPU"
    aliases = ("libtpu",)
    has_sdk = False
    exclusive = True
    listing_is_final = False

    def presence(self, job: Job) -> Presence:
        return chips.presence()

    def activate(self, job: Job, setup: Setup) -> None:
        job.set_default("TPU_NAME", "local")
        job.set("PJRT_DEVICE", "TPU")

    def finish_setup(self, job: Job, setup: Setup) -> None:
        if "tensorflow" in setup.frameworks:
            libtpu.plug_into_tensorflow(job, setup.python)

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        inventory = chips.inventory(job)
        if failure := ownership.in_use(job):
            raise failure
        return inventory

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        return _TARGETS.get(framework)

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        if run.passed:
            return None
        if run.framework == "torch" and "torch_xla" not in run.python.modules:
            return evidence.wrong_build(self, run, "has no torch_xla beside it, so it would run on the CPU")
        return ownership.explain(run.output) or libtpu.explain(self, run, job)
