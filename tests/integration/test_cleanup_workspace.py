import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.cleanup import (
    AUTO,
    allow_sudo,
    as_ordinary_user,
    in_mount_namespace,
    isolate,
    listing,
    make_files,
    post_pass,
    snapshot,
    with_no_room_for_a_file,
)
from tests.support.machine import script, write
from tests.support.parts import ROOT, part
from tests.support.processes import is_running, wait_until
from tests.support.runner import NOBODY, workflow_commands

ACTION = "cleanup-workspace"


@pytest.fixture
def job(job):
    return isolate(job)


def test_a_step_empties_the_workspace_and_says_how_much(job):
    make_files(job.workspace, ".git/config", "locked/in/x", "logs/a.log", "logs/b.txt", "argparse.py", "../pytorch/x")
    make_files(job.temp, "_github_home/x", "accel-actions-0/wheel")
    for folder in ("locked/in", "locked"):
        (job.workspace / folder).chmod(0)
    as_ordinary_user(job)
    step = job.uses(ACTION, {"path": "\ufeff.\r\n../pytorch\r\nmissing\r\n", "keep": " **/*.log \r\n"}).ok()
    assert listing(job.workspace.parent) == ["project", "project/logs", "project/logs/a.log", "pytorch"]
    assert (step.outputs["removed"], step.outputs["remaining"]) == ("8", "0")
    assert int(step.outputs["free-disk"]) > 0
    assert {"_github_home/x", "accel-actions-0/wheel"} <= set(listing(job.temp))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"path": ""}, "bad-input"),
        ({"dry-run": "ture"}, "bad-input"),
        ({"keep": "a, b"}, "bad-input"),
        ({"path": ".\n.."}, "unsafe-path"),
        ({"path": ".\n../.."}, "unsafe-path"),
    ],
)
def test_bad_input_removes_nothing(job, inputs, cause):
    make_files(job.workspace, "a")
    job.uses(ACTION, inputs).failed(cause, 2)
    assert listing(job.workspace) == ["a"]


def test_a_dry_run_lists_names_as_text_and_changes_nothing(job):
    make_files(job.workspace, "build/x", "kept", "##[error]x", "a\n::error::x\r::error::y")
    (job.workspace / "build").chmod(0o500)
    before = snapshot(job.workspace.parent)
    step = job.uses(ACTION, {"dry-run": "true", "keep": "kept"}).ok()
    assert snapshot(job.workspace.parent) == before
    assert f"Would remove {job.workspace}/build/\n" in step.log
    assert "/a\\n::error::x\\r::error::y\n" in step.log
    assert "/kept" not in step.log
    assert (step.outputs["removed"], workflow_commands(step.log)) == ("4", [])


def test_outside_github_it_needs_a_path_and_consent(job):
    make_files(job.workspace, "a")
    job.cli(ACTION, "--yes", "--json").failed("bad-input", 2)
    job.cli(ACTION, "--path", ".", "--json").failed("bad-input", 2)
    assert job.cli(ACTION, "--path", ".", "--dry-run", "--json").ok().json["removed"] == 1
    assert job.cli(ACTION, "--path", ".", "--yes", "--json").ok().json["removed"] == 1
    assert listing(job.workspace) == []


@pytest.mark.parametrize(("answer", "status", "left"), [(b"y\n", 0, []), (b"\n", 1, ["a"])])
def test_at_a_terminal_it_asks(job, answer, status, left):
    make_files(job.workspace, "a")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [sys.executable, "-B", "-m", "accel_actions", ACTION, "--path", job.workspace]
    done = subprocess.run(command, stdin=terminal, env={"PYTHONPATH": str(ROOT / "src")}, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, listing(job.workspace)) == (status, left)


@pytest.mark.parametrize(("elevate", "advice"), [("never", "set elevate to auto"), ("auto", "a password is required")])
def test_roots_files_are_listed_with_owner_and_reason_after_the_rest_is_gone(job, elevate, advice):
    make_files(job.workspace, "a", "z/z")
    as_ordinary_user(job)
    make_files(job.workspace, "d/f")
    (job.workspace / "empty").mkdir(0o700)
    step = job.uses(ACTION, {"elevate": elevate}).failed("files-remain")
    assert f"{job.workspace}/d/f (owner root): Permission denied" in step.error
    assert advice in step.error
    assert (step.outputs["remaining"], listing(job.workspace)) == ("1", ["d", "d/f"])


def test_a_path_that_cannot_be_looked_for_is_not_taken_for_missing(job):
    make_files(job.workspace, "locked/build/x")
    (job.workspace / "locked").chmod(0)
    as_ordinary_user(job)
    job.uses(ACTION, {"path": "locked/build"}).failed("bad-input", 2)
    job.uses(ACTION, {"path": ".\nlocked/build"}).ok()
    assert listing(job.workspace) == []


def test_a_job_may_have_its_home_and_so_our_cache_in_the_workspace(job):
    as_ordinary_user(job)
    make_files(job.workspace, "d/f")  # so that the engine's library is imported late
    job.env.update(HOME=job.workspace, RUNNER_TOOL_CACHE=None)
    job.uses(ACTION, {"stop-leftovers": "false"}).failed("files-remain")
    assert listing(job.workspace) == ["d", "d/f"]


def test_it_works_where_the_runners_files_cannot_be_written(job, scratch):
    make_files(job.workspace, "a")
    as_ordinary_user(job)
    job.prefix += ["env", *(f"GITHUB_{name}={write(scratch / name)}" for name in ("OUTPUT", "ENV", "STATE"))]
    assert "will not be cleaned after" in job.uses(AUTO).ok().log
    assert listing(job.workspace) == []


def test_mounts_are_kept_and_never_entered(job, scratch):
    make_files(scratch, "data/precious")
    make_files(job.workspace, "a/the [data]/hidden", "a/x", "file", "b/x")
    in_mount_namespace(job, f"mount --bind {scratch}/data 'a/the [data]'; mount --bind {scratch}/data/precious file")
    step = job.uses(ACTION).ok()
    assert listing(job.workspace) == ["a", "a/the [data]", "a/the [data]/hidden", "file"]
    assert "a/the [data]: it is a mount" in step.log
    job.uses(ACTION, {"path": "a/the [data]"}).failed("unsafe-path", 2)
    assert listing(scratch / "data") == ["precious"]


def test_a_mount_made_after_the_table_was_read_is_not_entered(job, scratch):
    make_files(scratch, "data/precious")
    make_files(job.workspace, "data/hidden")
    in_mount_namespace(job, f"mount --bind {scratch}/data data")
    code = (
        "from accel_actions.workspace import selection; from accel_actions.workspace.elevatable.walk import Walk;"
        "import pathlib; print(Walk(selection.make_targets([pathlib.Path.cwd()], [], None)[0], len).run().remaining)"
    )
    step = job.start([sys.executable, "-Bc", code], {"PYTHONPATH": ROOT / "src"}).finish().ok()
    assert (step.stdout, listing(scratch / "data")) == ("0\n", ["precious"])


def test_a_home_bound_onto_the_workspace_is_refused(job):
    in_mount_namespace(job, f"mount --bind {job.home} {job.workspace}")
    assert "home directory" in job.uses(ACTION, {"dry-run": "true"}).failed("unsafe-path", 2).error


@pytest.fixture
def with_sudo(job):
    allow_sudo(job)


@pytest.mark.usefixtures("with_sudo")
def test_sudo_removes_roots_files_under_the_same_guards(job, scratch):
    make_files(scratch, "data/precious")
    make_files(job.workspace, "d/f", "d/é.log", "d/mount/hidden", "secret/x")
    (job.workspace / "d/link").symlink_to(scratch / "data")
    (job.workspace / "secret").chmod(0o700)
    os.chown(job.workspace, 0, 0)
    before = snapshot(scratch / "data")
    in_mount_namespace(job, f"mount --bind {scratch}/data d/mount")
    step = job.uses(ACTION, {"keep": "**/é.*"}).ok()
    assert listing(job.workspace) == ["d", "d/mount", "d/mount/hidden", "d/é.log"]
    assert (step.outputs["removed"], snapshot(scratch / "data")) == ("4", before)
    assert (job.workspace.stat().st_uid, os.listdir(job.workspace.parent)) == (NOBODY, ["project"])


@pytest.mark.usefixtures("with_sudo")
def test_sudo_frees_a_disk_that_root_has_filled(job):
    with_no_room_for_a_file(job)
    assert job.uses(ACTION).ok().outputs["removed"] == "3"


@pytest.mark.usefixtures("with_sudo")
def test_sudo_stops_what_an_earlier_job_started_with_sudo(job):
    steps = f"""
        RUNNER_TRACKING_ID=github_earlier sudo -E sh -c 'touch started; exec sleep 60' &
        until [ -e started ]; do sleep 0.01; done
        sh "{job.action}/launcher/launch.sh" cleanup-workspace
        wait $! || echo "ended with $?"
    """
    assert "ended with 143" in job.run(steps).ok().stdout


@pytest.mark.usefixtures("with_sudo")
@pytest.mark.parametrize(("elevate", "status"), [("auto", 0), ("never", 1)])
def test_what_a_leftover_started_with_plain_sudo_is_stopped_or_fails_the_step(job, elevate, status):
    steps = f"""
        echo 'echo $$ > ../pid; exec sleep 60' > ../worker
        RUNNER_TRACKING_ID=github_earlier sh -c 'sudo sh ../worker; exit' >/dev/null 2>&1 &
        until [ -s ../pid ]; do sleep 0.01; done
        sh "{job.action}/launcher/launch.sh" cleanup-workspace --elevate {elevate}
    """
    step = job.run(steps)
    pid = int((job.workspace.parent / "pid").read_text())
    assert (step.status, is_running(pid), f"Still running: pid {pid} " in step.error) == (status, status, status)
    if status:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.usefixtures("with_sudo")
def test_roots_daemon_is_stopped_though_its_sudo_has_ended(job):
    steps = f"""
        RUNNER_TRACKING_ID=github_earlier sudo -E sh -c 'sleep 60 >/dev/null 2>&1 & echo $!'
        sh "{job.action}/launcher/launch.sh" cleanup-workspace >&2
    """
    assert not is_running(int(job.run(steps).ok().stdout))


def test_auto_wipes_at_once_and_again_with_our_temporary_files(job):
    make_files(job.workspace, "old")
    job.uses(AUTO).ok()
    assert listing(job.workspace) == []
    make_files(job.workspace, "new")
    make_files(job.home, ".cache/x")
    make_files(job.temp, "_github_home/.cache/x", "accel-actions-0/venv/x", "accel-actions-1001/x", "theirs/x")
    (job.temp / "accel-actions-2").symlink_to(job.home)
    post_pass(job).ok()
    assert listing(job.workspace) == listing(job.temp / "_github_home") == []
    assert sorted(os.listdir(job.temp)) == ["_github_home", "_runner_file_commands", "accel-actions-2", "theirs"]
    assert (job.home / ".cache/x").exists() and (job.temp / "theirs/x").exists()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("inputs", "left"),
    [
        ({"dry-run": "true", "keep": "a"}, ["a", "b", "b/c"]),
        ({"keep": "é<<=\na"}, ["a"]),
        ({"path": "b"}, ["a", "b"]),
    ],
)
def test_the_post_pass_acts_on_what_the_first_pass_saved(job, inputs, left, nested):
    job.declare(AUTO, inputs, nested=nested).start().finish().ok()
    make_files(job.workspace, "a", "b/c")
    post_pass(job).ok()
    assert listing(job.workspace) == left


def test_a_skipped_first_pass_means_no_post_pass(job):
    job.declare(AUTO)
    make_files(job.workspace, "a")
    post_pass(job).ok()
    assert listing(job.workspace) == ["a"]


def test_the_post_pass_follows_that_of_an_action_with_a_pre_step(job, scratch):
    write(scratch / "cache/action.yml", "runs: {using: node24, pre: a.js, main: a.js, post: a.js}")
    write(scratch / "cache/a.js", "console.log(require('fs').readdirSync('.').join())")
    for step in [job.declare(AUTO), job.declare(scratch / "cache")]:
        step.start().finish().ok()
    make_files(job.workspace, "to-save")
    theirs, _ours = job.post_steps()
    assert (theirs.stdout, listing(job.workspace)) == ("to-save\n", [])


def test_auto_fails_before_the_job_and_only_warns_after_it(job):
    as_ordinary_user(job)
    make_files(job.workspace, "d/f")
    job.uses(AUTO).failed("files-remain")
    ((kind, text),) = workflow_commands(post_pass(job).ok().log)
    assert kind == "warning" and "d/f (owner root)" in text
    job.uses(AUTO, {"path": ""}).failed("bad-input", 2)
    assert "::warning::" in post_pass(job).ok().log


def test_a_mount_in_the_other_view_of_the_container_home_is_kept(job, scratch):
    job.uses(AUTO).ok()
    make_files(scratch, "cache/precious", "github-home/placeholder")
    make_files(job.temp, "_github_home/.cache/hidden", "_github_home/junk")
    home = scratch / "github-home"
    in_mount_namespace(job, f"mount --bind {job.temp}/_github_home {home}; mount --bind {scratch}/cache {home}/.cache")
    assert workflow_commands(post_pass(job).ok().log) == []
    assert listing(job.temp / "_github_home") + listing(scratch / "cache") == [".cache", ".cache/hidden", "precious"]


def many_files(job):
    source = write(job.home / "file")
    for number in range(20_000):
        os.link(source, job.workspace / str(number))
    return lambda: source.stat().st_nlink < 19_900


def test_a_second_run_finishes_what_a_killed_one_began(job):
    has_begun = many_files(job)
    running = job.start_action(ACTION)
    wait_until(has_begun)
    running.process.kill()
    running.finish()
    left = len(os.listdir(job.workspace))
    assert (job.uses(ACTION).ok().outputs["removed"], os.listdir(job.workspace)) == (str(left), [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("start", [lambda job: job.start_action(ACTION), lambda job: job.start_action(AUTO)])
def test_a_cancelled_step_stops_and_leaves_no_marker(job, start, number):
    script(job.home / "bin/sudo", f"touch {job.home}/waiting; exec sleep 60")
    as_ordinary_user(job)
    make_files(job.workspace, "d/f")
    running = start(job)
    wait_until((job.home / "waiting").exists)
    running.process.send_signal(number)
    running.finish().failed("cancelled", 128 + number)
    assert listing(job.workspace) == ["d", "d/f"]


@pytest.mark.parametrize("python", ["python-3.8", "python-newest"])
@pytest.mark.usefixtures("with_sudo")
def test_the_oldest_and_the_newest_python_work_as_root_too(job, python):
    make_files(job.workspace, "d/f")
    job.env["ACCEL_ACTIONS_LAUNCHER_PYTHON"] = part(python) / "bin/python"
    job.uses(ACTION, {"stop-leftovers": "false"}).ok()
    assert listing(job.workspace) == []


def test_it_starts_when_the_jobs_libraries_would_break_python(job):
    make_files(job.workspace, "lib/libz.so.1", "lib/libssl.so.3")
    job.uses(ACTION, env={"LD_LIBRARY_PATH": job.workspace / "lib"}).ok()
    assert listing(job.workspace) == []


def test_an_engine_that_is_down_does_not_stop_the_wipe(job, scratch):
    make_files(job.workspace, "a")
    step = job.uses(ACTION, env={"DOCKER_HOST": f"unix://{write(scratch / 'not-a-socket')}"}).ok()
    assert "containers could not be checked" in step.log
    assert listing(job.workspace) == []


@pytest.mark.usefixtures("with_sudo")
def test_a_copy_of_the_action_in_the_workspace_removes_itself_and_roots_files(job):
    job.action = shutil.copytree(job.action, job.workspace / "action", symlinks=True)
    subprocess.run(["chown", "-R", str(NOBODY), job.action], check=True)
    make_files(job.workspace, "d/f")
    job.uses(ACTION).ok()
    assert listing(job.workspace) == []
