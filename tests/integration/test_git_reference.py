import os

import pytest

from tests.support.cleanup import as_ordinary_user, snapshot
from tests.support.git import bytes_fetched, checkout, commit, git, mirror_all, project
from tests.support.runner import workflow_commands

ACTION = "git-reference"


@pytest.fixture
def top(scratch):
    return project(scratch / "served")


@pytest.fixture
def mirrors(top, scratch):
    return mirror_all(top.parent, scratch / "the mirrors/org")


def borrowing(job, top, path, depth=1):
    """Checks out, and returns the notices."""
    step = job.uses(ACTION, {"path": path}).ok()
    assert "error" not in checkout(job, top, {"GIT_TEMPLATE_DIR": step.outputs["template"]}, depth).ok().log
    assert (job.workspace / "third/middle/leaf/name").read_text() == "leaf"
    assert (job.workspace / ".git/hooks").is_dir() and not step.exported
    return [text for kind, text in workflow_commands(step.log) if kind == "notice"]


@pytest.mark.parametrize("depth", [0, 1])
def test_a_checkout_fetches_only_what_the_mirrors_lack(job, top, mirrors, depth):
    commit(top, {"name": "newer"})
    before = snapshot(mirrors)
    assert borrowing(job, top, f"\ufeff# all of them\r\n{mirrors.parent}/  # here\r\n", depth) == []
    assert (bytes_fetched(job) < 3000, (job.workspace / "name").read_text()) == (True, "newer")
    assert snapshot(mirrors) == before


def test_a_clone_serves_with_its_submodules(job, top, scratch):
    git(scratch, "clone", "-q", "--recurse-submodules", f"file://{top}", "clone")
    assert borrowing(job, top, scratch / "clone") == []
    assert bytes_fetched(job) < 3000


@pytest.mark.parametrize("path", ["$M/top.git", "${M}/*.git", "file://$M/top.git", "~/worktree", "~/separate"])
def test_paths_as_people_write_them(job, top, mirrors, path):
    git(top, "worktree", "add", job.home / "worktree")
    git(top, "clone", f"--separate-git-dir={job.home}/elsewhere", ".", job.home / "separate")
    job.env["M"] = mirrors
    assert borrowing(job, top, path) == []
    assert bytes_fetched(job) < 250_000


def overwrite_the_middle(file):
    file.chmod(0o644)
    with file.open("r+b") as stream:
        stream.seek(50_000)
        stream.write(bytes(9))


@pytest.mark.parametrize(
    ("packed", "harm"), [(False, os.unlink), (False, overwrite_the_middle), (True, overwrite_the_middle)]
)
def test_harm_far_back_in_history_is_found_after_an_earlier_job_found_none(job, top, packed, harm):
    blob = git(top, "rev-parse", "HEAD:data/0")
    history = (f"commit refs/heads/main\ncommitter a <a> {2**31 + n} +0000\ndata 0\n" for n in range(210))
    job.run(f"git -C {top} fast-import <<E\n{next(history)}from main^0\nD data\n{''.join(history)}E").ok()
    file = top / ".git/objects" / blob[:2] / blob[2:]
    if packed:
        git(top, "repack", "-adq")
        (file,) = top.glob(".git/objects/pack/*.pack")
    assert "::notice" not in job.uses(ACTION, {"path": top}).ok().log
    harm(file)
    assert file.name in dict(workflow_commands(job.uses(ACTION, {"path": top}).ok().log))["notice"]


def test_another_users_mirror_serves(job, mirrors):
    as_ordinary_user(job)
    assert f"borrow from {mirrors}/leaf.git, " in job.uses(ACTION, {"path": mirrors}).ok().log


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf leaf.git",
        "rm leaf.git/HEAD",
        "rm leaf.git/objects/pack/*.pack",
        "truncate -s 50000 leaf.git/objects/pack/*.pack",
        "dd if=/dev/zero of=$(echo leaf.git/objects/pack/*.pack) bs=1 seek=50000 count=9 conv=notrunc",
        "echo /gone > leaf.git/objects/info/alternates",
        "rm -rf leaf.git; git clone --bare --depth 1 file://$SERVED/leaf leaf.git",
        "rm -rf leaf.git; git clone --bare --filter blob:none -u 'git -c uploadpack.allowFilter upload-pack' "
        "file://$SERVED/leaf leaf.git",
    ],
)
def test_a_missing_or_broken_mirror_means_an_ordinary_checkout_and_a_notice(job, top, mirrors, damage):
    job.run(f"cd '{mirrors}'; chmod -R u+w .; {damage}", {"SERVED": top.parent}).ok()
    (notice,) = borrowing(job, top, "\n".join(f"{mirrors}/{name}.git" for name in ("top", "middle", "leaf")))
    assert "leaf.git" in notice
    assert 100_000 < bytes_fetched(job) < 150_000


def test_no_path_means_an_ordinary_checkout(job, top):
    assert borrowing(job, top, "") == []
    assert job.uses(ACTION, env={"GIT_TEMPLATE_DIR": "/theirs"}).outputs["template"] == "/theirs"


def test_a_mirror_in_the_workspace_is_not_used(job, top):
    assert len(borrowing(job, top, mirror_all(top.parent, job.workspace / "mirrors"))) == 3
