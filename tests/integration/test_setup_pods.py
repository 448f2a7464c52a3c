"""Real containers as pods, on one cache volume."""

from contextlib import ExitStack

import pytest

from tests.support.pods import pod
from tests.support.runner import NOBODY
from tests.support.setting_up import packages_of, site, version

pytestmark = pytest.mark.usefixtures("uv_in_cache")


def test_pods_of_two_users_at_once_and_one_after_another(offline, wheelhouse, tool_cache):
    places = []
    for turn in ("Added", "Reused"):
        with ExitStack() as pods:
            jobs = [
                pods.enter_context(pod(offline(f"{turn}-{number}"), wheelhouse, tool_cache, user=user))
                for number, user in enumerate((0, 0, NOBODY))
            ]
            steps = [job.start_action("setup-accelerator", {"accelerator": "none", "packages": "beta"}) for job in jobs]
            assert [packages_of(step.finish().ok()) for step in steps] == [{turn: "alpha 1.0, beta 1.0"}] * 3
            places.append({job.env["VIRTUAL_ENV"] for job in jobs})
            for job in jobs:
                assert version(job, "gamma") == ""
                job.run(f"echo 'VERSION = 1' > '{site(job)}/gamma.py'").ok()
    assert len(places[0]) == 3
    assert places[0] == places[1]
