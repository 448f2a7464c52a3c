"""What a warm action, run from a release, adds to a bare Python start and to a framework's own import."""

import sys

from benchmarks.harness import bench, race
from tests.support.act import run_act
from tests.support.machine import write
from tests.support.parts import part
from tests.support.release import released_action

ONE_LINERS = {
    "torch": "import torch; a = torch.ones(2, 2, device='{device}'); print((a @ a).tolist())",
    "jax": "import jax.numpy as n; a = n.ones((2, 2)); print((a @ a).tolist())",
    "tensorflow": "import tensorflow as t; a = t.ones((2, 2)); print((a @ a).numpy())",
    "paddle": "import paddle; a = paddle.ones([2, 2]); print((a @ a).numpy())",
}


def race_framework(job, accelerator, framework, python):
    inputs = {"accelerator": accelerator, "framework": framework, "python": python}
    one_liner = [python, "-c", ONE_LINERS[framework].format(device=accelerator)]
    contenders = {
        "verify-device": lambda: job.uses("verify-device", inputs).ok(),
        "import it and multiply": lambda: job.start(one_liner).finish().ok(),
    }
    race(f"{framework} on {accelerator}", contenders, runs=7)


def under_act(folder, action):
    def job_with(step):
        write(
            folder / "project/.github/workflows/job.yml",
            f"{{on: push, jobs: {{a: {{runs-on: host, steps: [{step}]}}}}}}",
        )
        run_act(folder / "project", action, folder, platforms={"host": "-self-hosted"}).check_returncode()

    contenders = {
        "root action": lambda: job_with("{uses: org/accel-actions@v1, with: {accelerator: cpu}}"),
        "cleanup-workspace/auto, both passes": lambda: job_with("{uses: org/accel-actions/cleanup-workspace/auto@v1}"),
        "run: python -c pass": lambda: job_with("{run: python -c pass}"),
    }
    race("A whole job under act, which also copies the action", contenders)


def main():
    with bench() as setting:
        job = setting.job()
        job.action = released_action(setting.folder / "release")
        cpu = {"accelerator": "cpu"}
        contenders = {
            "setup-accelerator": lambda: job.uses("setup-accelerator", cpu).ok(),
            "verify-device": lambda: job.uses("verify-device", cpu).ok(),
            "root action": lambda: job.uses(".", cpu).ok(),
            "cleanup-workspace": lambda: job.uses("cleanup-workspace").ok(),
            "the job-started hook": lambda: job.start([job.action / "hooks/job-started.sh"]).finish().ok(),
            "prepare, as a command": lambda: job.cli("prepare", "--accelerator=cpu").ok(),
            "verify-device, with no GPU to find": lambda: job.uses("verify-device", {"accelerator": "cuda"}),
            "python -c pass": lambda: job.start([sys.executable, "-c", "pass"]).finish().ok(),
        }
        race("Warm start-up", contenders, runs=15)
        caches = iter(range(100))

        def with_cache(cache):
            job.env["RUNNER_TOOL_CACHE"] = cache
            return job.uses(".", cpu).ok()

        contenders = {
            "empty cache": lambda: with_cache(setting.folder / f"cache-{next(caches)}"),
            "warm cache": lambda: with_cache(setting.tool_cache),
        }
        race("The root action on a new runner", contenders)
        under_act(setting.folder, job.action)
        for framework in ONE_LINERS:
            race_framework(job, "cpu", framework, part(framework) / "bin/python")
