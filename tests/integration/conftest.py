import pytest

from tests.support.packages import wheel
from tests.support.parts import missing
from tests.support.release import released_action
from tests.support.runner import RunnerJob


@pytest.fixture(scope="session")
def uv_in_cache(session_folder, action, tool_cache):
    """Fetches the pinned uv from this machine's index, so that a test can then use an index of its own."""
    job = RunnerJob(session_folder / "first-runner", action, tool_cache)
    inputs = {"accelerator": "none", "packages": wheel(job.workspace, "first")}
    if "Installing packages with uv" not in job.uses("setup-accelerator", inputs).ok().log:
        missing("uv cannot be fetched from a package index")


@pytest.fixture(scope="session")
def released(session_folder):
    return released_action(session_folder / "release")
