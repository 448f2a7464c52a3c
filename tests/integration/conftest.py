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


@pytest.fixture
def wheelhouse(scratch):
    wheel(scratch / "wheels", "alpha")
    wheel(scratch / "wheels", "beta", requires=["alpha"])
    wheel(scratch / "wheels", "gamma")
    return scratch / "wheels"


@pytest.fixture
def offline(new_job, wheelhouse, scratch):
    """Starts a job whose pip sees only the test's own wheels, and whose repository has no environment yet."""

    def start(runner="runner", **options):
        job = new_job(runner, **options)
        job.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(wheelhouse), GITHUB_REPOSITORY=f"org/{scratch.name}")
        return job

    return start
