"""Leftovers with workers, threads and shared memory. Each rule is tried beside a neighbouring runner's twin."""

import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from accel_actions.workspace.elevatable import stopping
from accel_actions.workspace.elevatable.family import Family, Ownership
from accel_actions.workspace.elevatable.processes import living
from tests.support.cleanup import AUTO, EARLIER, Leftovers, isolate, post_pass
from tests.support.parts import need_namespaces, part
from tests.support.processes import is_running, wait_until

ACTION = "cleanup-workspace"
RENAME = "import setproctitle; setproctitle.setproctitle('VLLM::EngineCore')"
DEAF = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"


@pytest.fixture
def job(job):
    return isolate(job)


@pytest.fixture
def neighbour(new_job):
    return new_job("neighbour")


@pytest.fixture
def start():
    leftovers = Leftovers()
    yield leftovers.process
    leftovers.end()


@pytest.fixture
def renaming():
    return {"python": part("setproctitle") / "bin/python"}


def with_worker(code, orphaned=False):
    """Forks a worker that runs `code`. The process's first line is then the worker's pid."""
    return f"""
if not os.fork():
    if {orphaned} and os.fork():
        os._exit(0)
    {code}
    print(os.getpid(), flush=True)
time.sleep(60)
os._exit(0)
"""


@pytest.mark.parametrize(
    "worker",
    [
        with_worker(RENAME),
        with_worker(f"os.setsid(); {DEAF}; {RENAME}"),
        with_worker(RENAME, orphaned=True),
        with_worker("os.execve('/bin/sh', ['sh', '-c', 'echo $$; exec sleep 60'], {})"),
    ],
    ids=["renamed", "in its own session", "orphaned", "with no environment"],
)
def test_a_leftovers_workers_go_with_it(job, neighbour, start, renaming, worker):
    ours, theirs = (start(runner, worker, **renaming, **EARLIER) for runner in (job, neighbour))
    assert b"GITHUB_WORKSPACE" not in Path(f"/proc/{ours.said}/environ").read_bytes() or "execve" in worker
    assert f"Would stop pid {ours.said} " in job.uses(ACTION, {"dry-run": "true"}).ok().log
    job.uses(ACTION).ok()
    assert [is_running(pid) for pid in (ours.pid, ours.said, theirs.pid, theirs.said)] == [False, False, True, True]


def test_our_own_session_proves_nothing(job, start, monkeypatch):
    """As where a job has started the runner, whose session then holds what asked to stay too."""
    orphan = "import subprocess; print(subprocess.getoutput('env -i sleep 60 >&- 2>&- & echo $!'), flush=True)"
    leader = start(job, orphan, **EARLIER)
    wait_until(lambda: living(int(leader.said)).name == "sleep")
    monkeypatch.setattr(os, "getsid", lambda _pid: leader.pid)
    found = Family(Ownership(str(job.workspace), job.tracking_id, False, False)).gather(len)
    assert int(leader.said) not in [member.process.pid for member in found]


def test_a_pid_that_has_passed_to_another_process_gets_no_signal(job, start):
    now = living(start(job).pid)
    assert (now._replace(started=now.started - 1).send(0), now.send(0)) == (False, True)


def test_a_renamed_worker_gets_no_chance_to_start_another(job, start, renaming):
    heir = "lambda *_: os.fork() and os._exit(0) or (os.setsid(), time.sleep(0.2), open('../heir', 'w'), os._exit(0))"
    start(job, with_worker(f"{RENAME}; signal.signal(signal.SIGTERM, {heir})"), **renaming, **EARLIER)
    job.uses(ACTION).ok()
    time.sleep(0.4)
    assert not (job.workspace.parent / "heir").exists()


def test_the_first_pass_keeps_orphaned_renamed_workers_provable(job, neighbour, start, renaming):
    for runner in (job, isolate(neighbour)):
        assert runner.uses(AUTO).ok().exported == {"SPT_NOENV": "1"}
    ours, theirs = (start(runner, RENAME, **renaming) for runner in (job, neighbour))
    post_pass(job).ok()
    assert (ours.poll(), theirs.poll()) == (-signal.SIGTERM, None)


@pytest.mark.parametrize("tracking_id", ["", "github_neighbour"])
def test_a_child_with_another_tracking_id_stays_with_its_own_workers(job, start, tracking_id):
    variables = {"RUNNER_TRACKING_ID": tracking_id, "GITHUB_WORKSPACE": "/elsewhere"}
    shell = ["sh", "-c", 'env -i sh -c "echo \\$\\$; exec sleep 60" & wait']
    parent = start(job, with_worker(f"os.execve('/bin/sh', {shell}, {variables})"), **EARLIER)
    job.uses(ACTION).ok()
    assert (is_running(parent.pid), is_running(parent.said)) == (False, True)


def test_a_descendant_in_another_mount_namespace_goes_too(job, start):
    need_namespaces()
    command = ["unshare", "--mount", "sh", "-c", "echo $$; exec sleep 60"]
    parent = start(job, with_worker(f"os.execvp('unshare', {command})"), **EARLIER)
    job.uses(ACTION).ok()
    assert not is_running(parent.said)


def test_a_process_whose_main_thread_has_ended_is_stopped(job, neighbour, start):
    code = """
import ctypes, threading
threading.Thread(target=lambda: (time.sleep(0.1), print(flush=True), time.sleep(60))).start()
ctypes.CDLL(None).pthread_exit(0)
"""
    ours, theirs = (start(runner, code, **EARLIER) for runner in (job, neighbour))
    wait_until(lambda: not is_running(ours.pid))  # it looks like a zombie
    job.uses(ACTION).ok()
    assert (ours.poll(), theirs.poll()) == (-signal.SIGTERM, None)


@pytest.mark.parametrize("manner", ["", "signal.signal(signal.SIGTERM, lambda *_: None)"])
def test_a_process_that_keeps_forking_does_not_escape(job, neighbour, start, manner):
    code = f"""
{manner}
open("../beat", "w").close()
print(flush=True)
end = time.time() + 60
for _ in range(30_000):
    time.sleep(0.002)
    open("../beat", "w").close()
    if time.time() > end or os.fork():
        break
os._exit(0)
"""
    for runner in (job, neighbour):
        start(runner, code, **EARLIER)
    job.uses(ACTION).ok()
    ours, theirs = (runner.workspace.parent / "beat" for runner in (job, neighbour))
    for beat in (ours, theirs):
        beat.unlink()
    wait_until(theirs.exists)
    time.sleep(0.2)
    assert not ours.exists()


def test_only_an_earlier_jobs_keeper_is_stopped(job, start):
    job.uses(AUTO).ok()
    keeper = "open('/proc/self/comm', 'w').write('accel-keeper')"
    earlier, own, child = start(job, keeper, **EARLIER), start(job, keeper), start(job, with_worker(keeper))
    post_pass(job).ok()
    assert [is_running(pid) for pid in (earlier.pid, own.pid, child.pid, child.said)] == [False, True, False, True]


@pytest.fixture
def segment():
    prefix = f"accel-test-{uuid.uuid4().hex}-"
    yield lambda name: Path(f"/dev/shm/{prefix}{name}")
    for file in Path("/dev/shm").glob(f"{prefix}*"):
        file.unlink()


def mapping(path, access="WRITE"):
    """It keeps no descriptor, as NCCL does not."""
    return f"""
import ctypes, mmap
fd = os.open("{path}", os.O_RDWR | os.O_CREAT)
os.fstat(fd).st_size or os.ftruncate(fd, 4096)
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), mmap.PROT_READ | mmap.PROT_{access}, mmap.MAP_SHARED, fd, None)
os.close(fd)
"""


def test_shared_memory_goes_if_only_the_stopped_used_it(job, neighbour, start, segment):
    need_namespaces()
    names = ["own", "shared", "staged", "read", "unrelated"]
    own, shared, staged, read, unrelated = paths = list(map(segment, names))
    staged.write_bytes(bytes(4096))
    os.utime(staged, (0, time.time() - 60))
    start(job, mapping(own) + mapping(shared) + mapping(staged) + mapping(read, "READ"), **EARLIER)
    start(neighbour, mapping(shared), prefix=["unshare", "--mount", "--pid", "--fork"])
    unrelated.touch()
    assert f"Removed the shared memory {own}." in job.uses(ACTION).ok().log
    assert [path for path in paths if path.exists()] == paths[1:]


def test_a_data_set_staged_since_another_leftover_began_stays(job, start, segment):
    start(job, **EARLIER)
    segment("staged").write_bytes(bytes(4096))
    time.sleep(0.3)  # files and processes are dated by a coarse clock
    start(job, mapping(segment("staged")), **EARLIER)
    job.uses(ACTION).ok()
    assert segment("staged").exists()


def test_pythons_resource_tracker_gets_no_chance_to_remove_a_neighbours_memory(job, neighbour, start, segment):
    start(neighbour, mapping(segment("theirs")))
    start(job, f"from multiprocessing.shared_memory import *; s = SharedMemory('{segment('theirs').name}')", **EARLIER)
    job.uses(ACTION).ok()
    assert segment("theirs").exists()


def test_a_data_loaders_prefetched_batches_go(job, start):
    code = """
import torch
torch.multiprocessing.set_sharing_strategy("file_system")
batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
next(batches)
print(batches._workers[0].pid, flush=True)
"""
    worker = start(job, code, python=part("torch") / "bin/python", **EARLIER).said
    wait_until(lambda: len(list(Path("/dev/shm").glob(f"torch_{worker}_*"))) >= 2)
    job.uses(ACTION).ok()
    assert list(Path("/dev/shm").glob(f"torch_{worker}_*")) == []


def test_torchs_memory_manager_outlives_a_client_that_has_to_be_killed(job, start, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0)
    client = start(job, "signal.signal(signal.SIGTERM, lambda *_: None)", **EARLIER)
    code = f"""
open("/proc/self/comm", "w").write("torch_shm_manager")
print(flush=True)
while ") Z " not in open("/proc/{client.pid}/stat").read():
    time.sleep(0.01)
os._exit(7)
"""
    manager = start(job, code, **EARLIER)
    stopping.stop_leftovers(Ownership(str(job.workspace), job.tracking_id, False, False), len)
    assert (manager.poll(), client.poll()) == (7, -signal.SIGKILL)


def test_system_v_memory_goes_unless_another_process_is_attached(job, neighbour, start):
    attach = "import ctypes; libc = ctypes.CDLL(None); id = {}; libc.shmat(id, None, 0); print(id, flush=True)"
    own, shared = (start(job, attach.format("libc.shmget(0, 4096, 0o1600)"), **EARLIER).said for _ in range(2))
    start(neighbour, attach.format(shared))
    job.uses(ACTION).ok()
    removals = [subprocess.run(["ipcrm", "-m", number], capture_output=True).returncode for number in (own, shared)]
    assert removals == [1, 0]
