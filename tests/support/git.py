"""Repositories to clone from, and the git commands of a checkout step."""

import random
import subprocess

from tests.support.machine import write
from tests.support.parts import program

_SETTINGS = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always", "init.defaultBranch=main"]
_GIT = ["git", *(word for setting in _SETTINGS for word in ("-c", setting))]
# What actions/checkout runs, with `submodules: recursive`. It starts afresh where it cannot reuse the repository.
_CHECKOUT = """
git() {{ command {git} "$@"; }}
if [ "$(git config --local --get remote.origin.url)" = "{url}" ] && git checkout -q --detach && git submodule status &&
  git clean -ffdx && git reset --hard HEAD; then
  echo reused
else
  find . -mindepth 1 -delete && git init -q && git remote add origin "{url}"
fi
git config gc.auto 0
git -c fetch.unpackLimit=1 fetch --no-tags --no-recurse-submodules {depth} origin +main:refs/remotes/origin/main
git checkout --force -B main refs/remotes/origin/main
git submodule sync --recursive
git -c fetch.unpackLimit=1 submodule update --init --force {depth} --recursive
"""


def git(folder, *arguments):
    program("git")
    done = subprocess.run([*_GIT, "-C", folder, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")


def noise(seed, size):
    """Text that compresses to about `size` bytes."""
    return f"{random.Random(seed).getrandbits(8 * size):x}"


def project(folder, files=1, size=100_000):
    """`top`, with the submodule `third/middle`, which has the submodule `leaf`. Returns the first."""
    for name, submodule in (("leaf", ""), ("middle", "leaf"), ("top", "third/middle")):
        (folder / name).mkdir(parents=True)
        git(folder / name, "init", "-q")
        if submodule:
            git(folder / name, "submodule", "add", f"file://{folder}/{submodule.rpartition('/')[2]}", submodule)
        commit(folder / name, {"name": name, **{f"data/{n}": noise(f"{name}{n}", size) for n in range(files)}})
    return folder / "top"


def mirror_all(served, folder):
    for repository in served.iterdir():
        git(served, "clone", "-q", "--mirror", f"file://{repository}", folder / f"{repository.name}.git")
    return folder


def checkout(job, top, env=None, depth=1):
    script = _CHECKOUT.format(git=" ".join(_GIT), url=f"file://{top}", depth=f"--depth={depth}" if depth else "")
    return job.run(script, env)


def bytes_fetched(job):
    """The checkout keeps each pack as it came."""
    return sum(pack.stat().st_size for pack in job.workspace.glob(".git/**/*.pack"))
