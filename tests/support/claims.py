"""Jobs on a host with eight stand-in NVIDIA GPUs."""

import json

from tests.support import fake_cuda
from tests.support.processes import wait_until

ACTION = "claim-devices"
MASK = "CUDA_VISIBLE_DEVICES"


class GpuHost:
    def __init__(self, machine, new_job):
        fake_cuda.add_gpu(machine)
        self.claims = machine.path("/var/tmp/accel-actions-claims")
        self._new_job, self._driver = new_job, fake_cuda.build_driver(machine.path("/driver"))

    def job(self, runner="runner", **env):
        job = self._new_job(runner)
        job.env.update({"LD_LIBRARY_PATH": str(self._driver), "FAKE_GPUS": "8", **env})
        return job

    def queue(self, job, count, **inputs):
        """Starts a claim, and returns once it is waiting."""
        running = job.start_action(ACTION, {"count": count, "wait": 60, **inputs})
        wait_until(lambda: any(_waits(place, job) for place in self.claims.glob("queue-*")))
        return running


def _waits(place, job):
    text = place.read_text()
    return f'on {job.env["RUNNER_NAME"]}"' in text and text.endswith("]") and "[]" not in text


def claim(job, count=1, **inputs):
    return job.uses(ACTION, {"count": count, "wait": 0, **{k.replace("_", "-"): v for k, v in inputs.items()}})


def cards(step):
    return [_number(entry) for entry in step.ok().outputs["device-masks"].split(",")]


def seen_by(job):
    report = json.loads(job.uses("verify-device", {"framework": "none"}).ok().outputs["report"])
    return [_number(device["identity"]) for device in report["devices"]]


def _number(uuid):
    """The stand-in's UUIDs end with it, and an index is it."""
    return int(uuid[-2:], 16)
