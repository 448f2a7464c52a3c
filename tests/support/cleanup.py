"""Trees, processes and containers for the cleanup tests."""

import os
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support.act import debian_image
from tests.support.machine import script, write
from tests.support.parts import need_namespaces, need_root, program
from tests.support.runner import NOBODY

AUTO = "cleanup-workspace/auto"
EARLIER = {"RUNNER_TRACKING_ID": "github_earlier"}


def make_files(folder, *names):
    for name in names:
        write(Path(folder, name), name)


def listing(folder):
    return sorted(
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, folders, files in os.walk(folder)
        for name in folders + files
    )


def snapshot(folder, but=None):
    """Any change of content, mode or owner shows in it."""
    paths = [Path(folder, name) for name in listing(folder)]
    return {
        path: (status.st_mode, status.st_uid, status.st_ino, status.st_size, status.st_mtime_ns)
        for path in paths
        if but not in (path, *path.parents)
        for status in [path.lstat()]
    }


def isolate(job):
    """Keeps the job away from this machine's sudo and Docker engine, until a test asks for one."""
    script(job.home / "bin/sudo", "echo 'sudo: a password is required' >&2; exit 1")
    job.added_path = [str(job.home / "bin")]
    job.env["DOCKER_HOST"] = f"unix://{job.home}/no-engine.sock"
    return job


def as_ordinary_user(job, docker=False):
    need_root()
    job.become_ordinary_user([os.stat("/var/run/docker.sock").st_gid] if docker else [])
    if docker:
        del job.env["DOCKER_HOST"]


def in_mount_namespace(job, commands):
    """Each of the job's steps gets a throwaway mount namespace, prepared by root with `commands`."""
    need_namespaces()
    job.prefix = ["/usr/bin/unshare", "--mount", "/bin/sh", "-ec", f'{commands}\nexec "$@"', "sh", *job.prefix]


def allow_sudo(job, commands="ALL"):
    """The real sudo, with a sudoers file that exists only in each step's own mount namespace."""
    program("sudo")
    (job.home / "bin/sudo").unlink()
    as_ordinary_user(job)
    rule = f"Defaults !fqdn, !syslog\n#{NOBODY} ALL=(ALL) NOPASSWD:SETENV: {commands}\n"
    sudoers = write(job.home.parent / "sudoers", rule)
    sudoers.chmod(0o440)
    in_mount_namespace(job, f"mount --bind {sudoers} /etc/sudoers; [ ! -d /run/sudo ] || mount -t tmpfs none /run/sudo")


def with_no_room_for_a_file(job):
    """Each step finds, as its workspace, a disk of its own on which root's files have taken every inode."""
    mount = f"mount -t tmpfs -o size=64k,nr_inodes=4,mode=755,uid={NOBODY} none {job.workspace}"
    in_mount_namespace(job, f"{mount}; cd {job.workspace}; mkdir d; touch d/a d/b; if touch c 2>&-; then exit 9; fi")


def post_pass(job):
    (step,) = job.post_steps()
    return step


class Leftovers:
    """Processes and containers that a test starts. They end with it."""

    def __init__(self):
        self._processes = []
        self._containers = []

    def process(self, job, code="", prefix=(), python=sys.executable, **variables):
        """Runs `code`, then sleeps. Its first line is `said`. A variable set to None is removed."""
        env = {name: str(value) for name, value in {**job.env, **variables}.items() if value is not None}
        program = f"import os, signal, time\n{code}\nprint(flush=True)\ntime.sleep(300)"
        command = [*prefix, python, "-c", program]
        process = subprocess.Popen(command, env=env, cwd=job.workspace, stdout=subprocess.PIPE, start_new_session=True)
        self._processes.append(process)
        line = process.stdout.readline().decode()
        assert line
        process.said = line.strip()
        return process

    def container(self, *options, command="trap exit TERM; sleep 300 & wait"):
        name = f"accel-test-{uuid.uuid4().hex[:12]}"
        image = debian_image()
        self._containers.append(name)
        docker("run", "-d", "--name", name, "--network=none", "--pull=never", *options, image, "sh", "-c", command)
        return name

    def end(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                if process.returncode is None:  # until it is reaped, its group's number cannot be reused
                    os.killpg(process.pid, 9)
            process.wait()
            process.stdout.close()
        if self._containers:
            subprocess.run(["docker", "rm", "-f", *self._containers], capture_output=True)


def docker(*arguments):
    done = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def container_runs(container):
    return docker("inspect", "-f", "{{.State.Running}}", container) == "true"
