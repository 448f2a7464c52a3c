"""Chooses among wheels' names, for a job that is only described."""

import pytest

from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.state import STATE_VARIABLE, JobState
from accel_actions.wheels.choosing.chooser import Chooser, by_project
from accel_actions.wheels.choosing.job_build import JobBuild
from accel_actions.wheels.choosing.patterns import parse_patterns
from accel_actions.wheels.wheel import read_listed_name
from tests.support.fetching import PY38


def chooser(tag="", python=PY38, prerelease=False, installed=None, **notes):
    job = Job({STATE_VARIABLE: JobState(**notes).text()})
    return Chooser(python, JobBuild(job, installed or {}, tag), Reporter(), prerelease)


def choose(names, wanted="p", using=None):
    wheels = list(map(read_listed_name, names))
    matches = {item: list(filter(item.matches, wheels)) for item in parse_patterns([wanted])}
    return [(using or chooser()).choose(candidates).source for candidates in by_project(matches).values()]


def failure(cause, *arguments, **options):
    with pytest.raises(Failure) as caught:
        choose(*arguments, **options)
    assert caught.value.cause == cause
    return str(caught.value)
