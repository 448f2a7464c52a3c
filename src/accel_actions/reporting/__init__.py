"""A command's progress and result, to GitHub or to a terminal."""

from accel_actions.reporting.stdout import print_for_eval, print_json
from accel_actions.reporting.terminal import Reporter
from accel_actions.system import runner

__all__ = ["Reporter", "choose_reporter", "print_for_eval", "print_json"]


def choose_reporter() -> Reporter:
    if not runner.on_github():
        return Reporter()
    from accel_actions.reporting.github import GitHubReporter

    return GitHubReporter()
