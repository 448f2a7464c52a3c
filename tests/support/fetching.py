"""Runs a fetch in process against the stand-in for GitHub, with ranges and pauses scaled down."""

import os
from types import SimpleNamespace

import pytest

from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.wheels import download, fetch, retry
from accel_actions.wheels.tags import tags_from
from tests.support.github import SIGNATURE, GitHub
from tests.support.release_wheels import make_wheel

TOKEN = "synthetic-token"
NAME = "p-1.0-py3-none-any.whl"


def python_tags(version="3.8.10", abi="38", libc=("glibc", "2.31"), machine="x86_64", is_32_bit=False):
    facts = {"implementation": "cpython", "soabi": f"cpython-{abi}-{machine}-linux-gnu", "libc": libc}
    return tags_from(version, {**facts, "machine": machine, "is_32_bit": is_32_bit})


PY38 = python_tags()


class Fetching(Reporter):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder, self.path, self.cache = folder, folder / "out", folder / "cache"
        self.log, self.pauses, self.github = "", [], None
        self._monkeypatch = monkeypatch
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setattr(fetch, "tags_of", lambda python, job: PY38)
        monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=self.pauses.append))
        monkeypatch.setattr(download, "SMALLEST_RANGE", 10_000)

    def _write(self, text, end="\n"):
        self.log += text + end

    def server(self, **options):
        self.github = GitHub(**{"token": TOKEN, **options})
        self._monkeypatch.setenv("GITHUB_API_URL", self.github.url)
        return self.github

    def wheel(self, name=NAME, **details):
        return make_wheel(self.folder / "published", name, **details)

    def publish(self, size=0, **fields):
        return self.github.upload(self.github.release("v1"), self.wheel(size=size), **fields)

    def run(self, wheels="p", **inputs):
        usual = {"repository": "org/project", "token": TOKEN, "path": str(self.path), "cache_dir": str(self.cache)}
        try:
            return fetch.fetch(fetch.Request([wheels], **{**usual, **inputs}), Job({}), None, self)
        except Failure as failure:
            self.log += str(failure)
            raise
        finally:
            assert TOKEN not in self.log and SIGNATURE not in self.log
            assert not any("Authorization" in request.headers for request in self.github.requests_to("storage"))
            assert not list(self.folder.rglob("*.part"))

    def gets(self, asset, **inputs):
        fetched = self.run(**inputs)
        assert list(self.path.iterdir()) == fetched.files
        assert [file.read_bytes() for file in fetched.files] == [asset.file.read_bytes()]
        return fetched

    def fails(self, cause, **inputs):
        before = list(self.path.glob("*"))
        with pytest.raises(Failure) as caught:
            self.run(**inputs)
        assert caught.value.cause == cause, caught.value
        assert list(self.path.glob("*")) == before
        return str(caught.value)
