"""Real releases, made by tools/release.py into a local bare repository."""

import shutil
import subprocess
import sys

from accel_actions import __version__
from tests.support.action_copy import copy_main
from tests.support.parts import ROOT, program

TAG = f"v{__version__}"
MAJOR = TAG.partition(".")[0]


def git(folder, *arguments):
    return subprocess.check_output([program("git"), "-C", folder, *map(str, arguments)], text=True).strip()


def commit_all(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "--initial-branch=main")
        git(folder, "config", "user.name", "test")
        git(folder, "config", "user.email", "test@example.com")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "A commit")
    return git(folder, "rev-parse", "HEAD")


class Repository:
    """The working tree, committed, with an origin."""

    def __init__(self, folder):
        self.main, self.origin = copy_main(folder / "main"), folder / "origin.git"
        for name in ("CHANGELOG.md", ".gitignore", "pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, self.main)
        commit_all(self.main)
        git(folder, "clone", "-q", "--bare", self.main, self.origin)
        git(self.main, "remote", "add", "origin", self.origin)

    def release(self, *arguments):
        command = [sys.executable, ROOT / "tools/release.py", *arguments]
        return subprocess.run(command, cwd=self.main, capture_output=True, text=True)

    def download(self, reference, target):
        """As a runner gets it: an archive, with no .git."""
        git(self.origin, "archive", f"--output={target}.tar", reference)
        target.mkdir()
        subprocess.run(["tar", "-xf", f"{target}.tar", "-C", target], check=True)
        return target


def released_action(folder):
    repository = Repository(folder)
    done = repository.release(TAG)
    assert done.returncode == 0, done.stderr
    return repository.download(MAJOR, folder / "released")
