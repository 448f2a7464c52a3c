"""The keeper, driven from separate steps as the actions drive it."""

import os
import shlex
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from accel_actions.system import caller
from accel_actions.system.locking import try_lock
from tests.support.machine import write
from tests.support.parts import ROOT
from tests.support.processes import wait_until


def calling(code, file):
    head = f"import sys; sys.path[:0] = [{str(ROOT / 'src')!r}]; from accel_actions.system import keeper"
    return shlex.join([sys.executable, "-c", f"{head}; file = keeper.Path({str(file)!r}); print(keeper.{code})"])


def is_free(file):
    stream = try_lock(file)
    return bool(stream) and not stream.close()


def keeper_of(job):
    def is_it(pid):
        workspace = caller.variables_at_start(pid).get("GITHUB_WORKSPACE")
        return caller.read(pid, "comm") == "accel-keeper\n" and workspace == str(job.workspace)

    (pid,) = filter(is_it, map(int, filter(str.isdigit, os.listdir("/proc"))))
    return pid


@pytest.fixture
def file(scratch):
    return write(scratch / "lock")


def test_a_lock_outlasts_its_step_until_it_is_released(new_job, file):
    ours, theirs = new_job("ours"), new_job("theirs")
    steps = [(ours, "holds"), (ours, "lock"), (ours, "holds"), (ours, "lock"), (theirs, "holds"), (theirs, "lock")]
    steps += [(theirs, "release"), (ours, "release"), (theirs, "lock")]
    answers = [job.run(calling(f"{verb}(file)", file)).ok().stdout.strip() == "True" for job, verb in steps]
    assert answers == [False, True, True, True, False, False, False, True, True]
    theirs.run(calling("end_job()", file)).ok()
    assert is_free(file)


def test_the_keeper_holds_nothing_of_the_step_and_is_no_python(job, file):
    job.run(calling("lock(file, shared=True)", file), {"SECRET": "value"}).ok()
    pid = keeper_of(job)
    assert "python" not in caller.read(pid, "cmdline").lower()
    assert "SECRET" not in caller.variables_at_start(pid)
    opened = {os.readlink(link).partition(":")[0] for link in Path(f"/proc/{pid}/fd").iterdir()}
    assert (opened, os.readlink(f"/proc/{pid}/cwd")) == ({os.devnull, "socket", str(file)}, "/")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: is_free(file))
    assert job.run(calling("lock(file)", file)).ok().stdout == "True\n"


def test_a_runners_next_job_ends_a_keeper_that_was_missed(job, file):
    for _ in range(2):
        job.env["RUNNER_TRACKING_ID"] = f"github_{uuid.uuid4()}"
        assert job.run(f"{calling('holds(file)', file)}; {calling('lock(file)', file)}").stdout == "False\nTrue\n"


def test_elsewhere_the_job_is_the_shell_that_reads_our_output(file):
    script = f'echo "$(timeout 60 {calling("lock(file)", file)})"; read -r _; echo "$({calling("holds(file)", file)})"'
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout.readline() == "True\n"
        assert not is_free(file)
        assert shell.communicate("\n")[0] == "True\n"
    wait_until(lambda: is_free(file))


def test_the_keeper_ends_with_the_runners_worker(job, file, scratch):
    (scratch / "Runner.Worker").symlink_to("/bin/sh")
    steps = f"sh -c {shlex.quote(calling('lock(file)', file))}; RUNNER_TRACKING_ID= {calling('holds(file)', file)}; :"
    assert job.start([scratch / "Runner.Worker", "-c", steps]).finish().stdout == "True\nTrue\n"
    wait_until(lambda: is_free(file))
