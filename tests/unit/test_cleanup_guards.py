"""Nothing here removes anything: the guards and the globs are only asked."""

import os
import pwd
import sys
from pathlib import Path

import pytest

from accel_actions.errors import BadInput, Failure
from accel_actions.workspace import elevation, guards, selection
from accel_actions.workspace.elevatable.family import Ownership
from accel_actions.workspace.elevatable.walk import DryWalk
from tests.support.cleanup import make_files


@pytest.fixture
def runner(scratch, monkeypatch):
    root = scratch / "runners/r1"
    make_files(root, ".runner", "bin/Runner.Worker", "_work/_temp/x", "_work/_actions/org/x", "_work/other/other/x")
    make_files(root, "_work/repo/repo/build/x", "_work/repo/pytorch/x", "_work/repo-2/x")
    monkeypatch.setenv("HOME", str(scratch / "homes/me"))
    return root


@pytest.fixture
def workspace(runner, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(runner / "_work/repo/repo"))
    monkeypatch.setenv("RUNNER_TEMP", str(runner / "_work/_temp"))
    return runner / "_work/repo/repo"


def check(text):
    return guards.check(str(text), guards.find_workspace())


def refusal(text):
    with pytest.raises(Failure) as caught:
        check(text)
    assert (caught.value.cause, caught.value.exit_status) == ("unsafe-path", 2)
    return caught.value.problem


SYSTEM = (
    "/ // /tmp/.. /tmp /etc /etc/ssl /usr/lib /bin /var /var/lib/docker /var/tmp /dev/shm /proc/1 /opt /root /home/x"
)


@pytest.mark.parametrize("path", SYSTEM.split())
def test_system_folders_and_homes_are_refused_even_as_the_workspace(path, monkeypatch):
    assert refusal(path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", path)
    assert refusal(".")


def test_a_home_and_its_ancestors_are_refused_but_not_what_is_in_it(runner, scratch, monkeypatch):
    assert "home directory" in refusal("~")
    assert "home directory" in refusal(scratch / "homes")
    assert check("~/build") == scratch / "homes/me/build"
    other = pwd.struct_passwd(("them", "x", 7, 7, "", str(scratch / "users/them"), ""))
    monkeypatch.setattr(pwd, "getpwall", lambda: [other])
    assert "home directory" in refusal(scratch / "users")


@pytest.mark.parametrize("path", ["..", ".", "bin", "_work", "_work/_temp", "_work/_actions/org"])
def test_a_runners_own_folders_are_refused_outside_github(runner, path):
    assert "runner's own" in refusal(os.path.normpath(runner / path))


@pytest.mark.parametrize("path", ["..", "../..", "../../_temp", "../../other/other", "../../repo-2", "/tmp/x"])
def test_under_github_a_path_stays_within_the_repositorys_work_folder(workspace, path):
    assert refusal(path)


def test_the_workspace_its_folders_and_its_siblings_are_allowed(workspace):
    for path in (".", "./build/", "../pytorch", "missing", workspace / "build"):
        assert check(path) == Path(os.path.normpath(workspace / path))


@pytest.mark.parametrize("destination", ["../../other", "build", "../pytorch"])
@pytest.mark.parametrize("path", ["p", "p/", "p/other"])
def test_a_path_through_a_link_is_refused(workspace, monkeypatch, destination, path):
    (workspace / "p").symlink_to(destination)
    assert "a link" in refusal(path)
    monkeypatch.delenv("GITHUB_ACTIONS")
    monkeypatch.chdir(workspace)
    assert "a link" in refusal(path)


def test_a_workspace_that_became_a_link_is_refused(workspace):
    workspace.rename(workspace.with_name("old"))
    workspace.symlink_to("../other/other")
    assert "a link" in refusal(".")


def test_the_runner_itself_may_be_behind_a_link(workspace, runner, scratch, monkeypatch):
    (scratch / "link").symlink_to(runner)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(scratch / "link/_work/repo/repo"))
    assert check(".") == check(scratch / "link/_work/repo/repo") == workspace


def test_a_workspace_with_no_work_folder_has_no_siblings_to_empty(workspace, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(workspace.with_name("pytorch")))
    assert "outside" in refusal("../repo")


@pytest.mark.parametrize(("home", "path"), [(".", "."), ("build", "."), ("../pytorch", "../pytorch")])
def test_a_home_that_the_job_made_up_may_go_but_not_the_accounts(workspace, monkeypatch, home, path):
    monkeypatch.setenv("HOME", str(workspace / home))
    assert check(path) == (workspace / path).resolve()
    account = pwd.struct_passwd(("me", "x", 7, 7, "", str(workspace / home), ""))
    monkeypatch.setattr(pwd, "getpwuid", lambda _uid: account)
    assert "home directory" in refusal(path)


def test_a_home_that_is_called_the_workspace_is_refused(workspace, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", os.environ["HOME"])
    assert "home directory" in refusal(".")


def test_a_tool_cache_in_the_workspace_is_not_ours_to_remove(workspace, monkeypatch):
    monkeypatch.setenv("RUNNER_TOOL_CACHE", str(workspace / "build"))
    assert "RUNNER_TOOL_CACHE" in refusal(".")


@pytest.mark.parametrize("value", ["", "relative"])
def test_a_job_with_no_workspace_is_refused(workspace, monkeypatch, value):
    monkeypatch.setenv("GITHUB_WORKSPACE", value)
    assert "GITHUB_WORKSPACE" in refusal(".")


@pytest.mark.parametrize(
    "paths", [[], ["# only a comment"], ["build/x"], ["build/*"], ["a, b"], ["$HOME/x"], ["- build"], ["build dist"]]
)
def test_a_path_must_name_a_folder(workspace, paths):
    with pytest.raises(BadInput):
        selection.choose_folders(paths, guards.find_workspace())


def would_go(paths, keep):
    workspace, listed = guards.find_workspace(), []
    for target in selection.make_targets(selection.choose_folders(paths, workspace), keep, workspace):
        DryWalk(target, listed.append).run()
    return sorted(os.path.relpath(path, workspace.path) for path in listed)


@pytest.mark.parametrize("path", [".", "build", "build  # outputs"])
@pytest.mark.parametrize(
    "keep", ["build/c[1]", "./build/c[1]/", "build//c[1]/**", "{}/build/c[1]", "build/c[1] #why, really", "**/c?1?"]
)
def test_keep_means_the_same_however_it_is_spelled(workspace, path, keep):
    make_files(workspace, "build/c[1]/x")
    assert would_go([path], ["# first, a comment", keep.format(workspace)]) == ["build/x"]


@pytest.mark.parametrize(
    ("keep", "name"),
    [
        ("**.log", "a/b/c.log"),
        ("a/**.log", "a/b/c.log"),
        ("my build", "my build"),
        ("A$1.class", "A$1.class"),
        ("[,]", ","),
        ("a[\\]b", "a\\b"),
        ("no such", ""),
    ],
)
def test_odd_globs_keep_what_they_name(workspace, keep, name):
    make_files(workspace, *filter(None, [name]))
    assert [path for path in would_go(["."], [keep]) if path != "build/x"] == ["build"]


def test_keep_applies_in_every_folder(workspace):
    make_files(workspace, ".git/x", "../pytorch/.git/x", "../pytorch/only/x", "only/x")
    assert would_go([".", "../pytorch"], [".git", "../pytorch/only"]) == ["../pytorch/x", "build", "only"]


def test_a_listed_folder_inside_another_is_emptied_and_stays(workspace):
    make_files(workspace, "build/a", "build/b", "c")
    assert would_go([".", "build"], ["a", "*/b"]) == ["build/x", "c"]


@pytest.mark.parametrize(
    "keep",
    [
        "!a",
        "- a",
        "'*.log'",
        "a, b",
        "*.{a,b}",
        "/build",
        "../x",
        "~/a",
        "$GITHUB_WORKSPACE/a",
        "$CCACHE_DIR",
        "${out}/a",
        '["build"]',
        "[build, a]",
        "build\\x",
        "[^.]*",
        ".git build",
        "**/x *.log",
    ],
)
def test_a_keep_that_could_only_lose_files_is_bad_input(workspace, keep):
    with pytest.raises(BadInput, match="Input keep"):
        would_go(["."], [keep])


@pytest.mark.parametrize(
    ("ours", "theirs", "in_container", "during_the_job", "after_it"),
    [
        ("github_1", "github_0", False, True, True),
        ("github_1", "github_1", False, False, True),
        ("github_1", "", False, False, False),
        ("github_1", None, False, False, False),
        ("", "github_0", False, False, True),
        (None, "github_1", False, False, True),
        (None, None, False, False, False),
        (None, None, True, False, True),
        (None, "0", True, False, False),
        ("github_1", None, True, False, False),
        ("github_1", "github_0", True, True, True),
    ],
)
def test_which_processes_are_ours(ours, theirs, in_container, during_the_job, after_it):
    variables = {} if theirs is None else {"RUNNER_TRACKING_ID": theirs}
    for job_is_over, expected in ((False, during_the_job), (True, after_it)):
        ownership = Ownership("/r1/w", ours, in_container, job_is_over)
        assert ownership.covers({**variables, "GITHUB_WORKSPACE": "/r1/w"}) == expected
        assert not ownership.covers({**variables, "GITHUB_WORKSPACE": "/r1/w2"})


def test_root_never_runs_a_python_from_the_cache_or_the_work_folder(workspace, monkeypatch):
    for python in ("/cache/accel-actions-1000/partitions/x/bin/python", str(workspace / ".venv/bin/python")):
        monkeypatch.setattr(sys, "executable", python)
        assert elevation._trusted_python() == Path("/usr/bin/python3")
