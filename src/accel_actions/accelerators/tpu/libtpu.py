"""Where libtpu is, and how each framework is pointed at it."""

from __future__ import annotations

import os

from accel_actions.accelerators import faults
from accel_actions.accelerators.base import Sdks, Setup
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter

PLUGIN = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"
_BRIDGE = "--tf_mlir_enable_mlir_bridge"


class TpuSetup(Sdks):
    def activate(self, job: Job, setup: Setup) -> None:
        job.set_default("TPU_NAME", "local")
        job.set("PJRT_DEVICE", "TPU")

    def finish(self, job: Job, setup: Setup) -> None:
        if "tensorflow" in setup.frameworks:
            _plug_into_tensorflow(job, setup.python)


def find(job: Job, python: Interpreter | None) -> str | None:
    package = python.modules.get("libtpu") if python else None
    candidates = [job.get("TPU_LIBRARY_PATH"), os.path.join(package, "libtpu.so") if package else "", job.get(PLUGIN)]
    return next((os.path.abspath(file) for file in candidates if os.path.isfile(file)), None)


def _plug_into_tensorflow(job: Job, python: Interpreter | None) -> None:
    library = find(job, python)
    if not library:
        raise Failure(
            "libtpu-missing",
            "TensorFlow needs libtpu.so to reach the TPU, and the job has none",
            [
                f"The job's Python is {python.executable}." if python else "There is no Python on PATH.",
                *faults.variables_set(job, "TPU_LIBRARY_PATH"),
            ],
            remedy="add tensorflow-tpu or libtpu to this step's packages, or install it before this step. "
            "If TensorFlow is not meant to use the TPU, set framework to the one that is.",
        )
    job.set(PLUGIN, library)
    job.set("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
    if _BRIDGE not in job.get("TF_XLA_FLAGS"):
        job.set("TF_XLA_FLAGS", f"{job.get('TF_XLA_FLAGS')} {_BRIDGE}=true".strip())
