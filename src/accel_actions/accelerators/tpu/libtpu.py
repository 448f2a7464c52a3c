"""Where libtpu is, and how each framework is pointed at it."""

from __future__ import annotations

import os

from accel_actions.accelerators import evidence
from accel_actions.accelerators.base import Accelerator, FrameworkRun
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter

_PLUGIN = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"
_BRIDGE = "--tf_mlir_enable_mlir_bridge"


def find(job: Job, python: Interpreter | None) -> str | None:
    package = python.modules.get("libtpu") if python else None
    candidates = [job.get("TPU_LIBRARY_PATH"), os.path.join(package, "libtpu.so") if package else "", job.get(_PLUGIN)]
    return next((os.path.abspath(file) for file in candidates if os.path.isfile(file)), None)


def plug_into_tensorflow(job: Job, python: Interpreter | None) -> None:
    library = find(job, python)
    if not library:
        raise Failure(
            "libtpu-missing",
            "TensorFlow needs libtpu.so to reach the TPU, and the job has none",
            [
                f"The job's Python is {python.executable}." if python else "There is no Python on PATH.",
                *evidence.variables_set(job, "TPU_LIBRARY_PATH"),
            ],
            remedy="add tensorflow-tpu or libtpu to this step's packages, or install it before this step. "
            "If TensorFlow is not meant to use the TPU, set framework to the one that is.",
        )
    job.set(_PLUGIN, library)
    job.set("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
    if _BRIDGE not in job.get("TF_XLA_FLAGS"):
        job.set("TF_XLA_FLAGS", f"{job.get('TF_XLA_FLAGS')} {_BRIDGE}=true".strip())


def explain(vendor: Accelerator, run: FrameworkRun, job: Job) -> Failure | None:
    if job.get("TPU_LOAD_LIBRARY") == "0":
        return evidence.hidden("TPU", evidence.variables_set(job, "TPU_LOAD_LIBRARY"))
    if run.framework == "torch" and job.get("PJRT_DEVICE") not in ("", "TPU"):
        return evidence.hidden("TPU", evidence.variables_set(job, "PJRT_DEVICE"))
    if not run.facts:
        return None
    if not find(job, run.python):
        return evidence.wrong_build(vendor, run, "has no libtpu, so it would run on the CPU")
    if run.framework == "tensorflow" and not job.get(_PLUGIN):
        return Failure(
            "framework-cpu-only",
            "tensorflow cannot use the TPU",
            [f"{_PLUGIN} is not set."],
            remedy="run setup-accelerator with `framework: tensorflow`, after or while installing it.",
        )
    return None
