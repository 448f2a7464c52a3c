import pytest

from tests.support.fetching import Fetching


@pytest.fixture
def fetching(tmp_path, monkeypatch):
    fetching = Fetching(tmp_path, monkeypatch)
    with fetching.server():
        yield fetching


@pytest.fixture
def github(fetching):
    return fetching.github
