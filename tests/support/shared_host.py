"""An eight-GPU host, with a stand-in driver, on which many runners' jobs claim devices and are killed at random."""

import json
import os
import random
import select
import shutil
import signal
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from tests.support import fake_cuda
from tests.support.act import debian_image
from tests.support.runner import NOBODY

GPUS = 8
_USERS = (NOBODY, NOBODY - 1)
_JOB = 'sh "$0/launcher/launch.sh" claim-devices --accelerator cuda --count "$1" --wait 600 --json; read -r _'


class Outcome(NamedTuple):
    needs: int
    waited: float  # seconds; None if it was killed first
    shared: set  # devices that another job had too


class SharedHost:
    def __init__(self, folder, action):
        self.folder, self.action = folder, action
        self.claims = folder / "claims"
        self.claims.mkdir(parents=True)
        self.claims.chmod(0o1777)
        (folder / "machine").mkdir()
        (folder / "cache").mkdir()
        (folder / "cache").chmod(0o1777)
        shutil.copy("/bin/sh", folder / "Runner.Worker")
        self._driver = fake_cuda.build_driver(folder / "driver")
        self._in_use, self._lock = set(), threading.Lock()

    def start(self, runner, count, user=NOBODY, in_container=False):
        return _Job(self, runner, count, user, in_container)

    def variables(self, runner):
        return {
            "ACCEL_ACTIONS_CLAIMS_DIR": str(self.claims),
            "FAKE_GPUS": str(GPUS),
            "GITHUB_ACTIONS": "true",
            "LD_LIBRARY_PATH": str(self._driver),
            "PATH": "/usr/bin:/bin",
            "RUNNER_NAME": runner,
            "RUNNER_TOOL_CACHE": str(self.folder / "cache"),
        }

    def run(self, jobs, runners, seed):
        """Every fourth runner's jobs are in containers. A third of the jobs are killed, waiting or working."""
        debian_image()
        with ThreadPoolExecutor(runners) as pool:
            shares = [range(runner, jobs, runners) for runner in range(runners)]
            served = pool.map(lambda share: [self._one(share.start, f"{seed} {job}") for job in share], shares)
            return [outcome for outcomes in served for outcome in outcomes]

    def _one(self, runner, seed):
        chance = random.Random(seed)
        needs, fate = chance.choice([1, 1, 1, 2, 2, 4, 8]), chance.choice(["ends"] * 4 + ["dies early", "dies"])
        job = self.start(f"runner-{runner}", needs, _USERS[runner % 2], in_container=runner % 4 == runner // 4 % 4)
        started = time.monotonic()
        try:
            devices = job.devices(chance.uniform(0, 3) if fate == "dies early" else 900)
            if devices is None and fate == "dies early":
                return Outcome(needs, None, set())
            assert len(devices) == needs
            waited = time.monotonic() - started
            with self._lock:
                shared = self._in_use & devices
                self._in_use |= devices
            time.sleep(chance.uniform(0, 0.5))
            with self._lock:
                self._in_use -= devices
            return Outcome(needs, waited, shared)
        finally:
            job.end(killed=fate != "ends")


class _Job:
    """Nothing tidies up after it: its worker or its container is simply gone."""

    def __init__(self, host, runner, count, user, in_container):
        self._container = in_container and f"accel-test-{uuid.uuid4().hex[:12]}"
        variables, shell = host.variables(runner), ["-c", _JOB, host.action, str(count)]
        if in_container:
            options = [f"--env={name}={value}" for name, value in variables.items()]
            options += [f"--volume={path}:{path}" for path in (host.folder, host.action)]
            options += ["-i", "--rm", "--network=none", f"--user={user}", f"--name={self._container}"]
            subprocess.run(
                ["docker", "create", *options, debian_image(), "sh", *shell], check=True, capture_output=True
            )
            command, variables = ["docker", "start", "-ai", self._container], None
        else:
            become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            command = [*become, host.folder / "Runner.Worker", *shell]
            variables["ACCEL_ACTIONS_SYSROOT"] = str(host.folder / "machine")
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, env=variables, cwd="/", stdin=pipe, stdout=pipe, stderr=null, start_new_session=True
        )

    def devices(self, seconds):
        if not select.select([self._process.stdout], [], [], seconds)[0]:
            return None
        answer = json.loads(self._process.stdout.readline())
        assert not answer.get("cause"), answer
        return set(answer["device-masks"].split(","))

    def end(self, killed=False):
        if killed and self._container:
            subprocess.run(["docker", "rm", "-f", self._container], capture_output=True)
        elif killed:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate(timeout=60)
