"""The one best wheel of each project, or each candidate and why it lost."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from packaging.version import Version

from accel_actions.errors import Failure
from accel_actions.reporting import Reporter
from accel_actions.wheels.sdk import JobSdk, is_cpu_build, marks
from accel_actions.wheels.tags import PythonTags
from accel_actions.wheels.wanted import Wanted
from accel_actions.wheels.wheel import Wheel


@dataclass(frozen=True)
class Chooser:
    python: PythonTags
    sdk: JobSdk
    reporter: Reporter
    prerelease: bool = False

    def choose(self, matches: Mapping[Wanted, Sequence[Wheel]]) -> dict[str, Wheel]:
        """By project. `matches` holds the wheels that each item names."""
        projects: dict[str, dict[Wanted, list[Wheel]]] = defaultdict(lambda: defaultdict(list))
        for wanted, wheels in matches.items():
            for wheel in wheels:
                projects[wheel.project][wanted].append(wheel)
        return {name: self._best(_candidates(found), list(found)) for name, found in projects.items()}

    def _best(self, candidates: list[Wheel], wanted: list[Wanted]) -> Wheel:
        objections = {wheel: self._objection(wheel, wanted) for wheel in candidates}
        fitting = [wheel for wheel in candidates if not objections[wheel]]
        if not fitting:
            raise self._nothing_fits(objections)
        if not all(map(self.sdk.can_judge, fitting)) and len({str(marks(wheel)) for wheel in fitting}) > 1:
            raise _sdk_unknown(fitting)
        ranks = {wheel: self._rank(wheel, wanted) for wheel in fitting}
        top = max(ranks.values())
        leaders = [wheel for wheel in fitting if ranks[wheel] == top]
        if len({wheel.local_version for wheel in leaders}) > 1:
            raise _several_builds(leaders)
        rivals = [wheel for wheel in fitting if _same_release(wheel, leaders[0])]
        if len(set(map(_unjudged_variant, rivals))) > 1:
            raise _several_builds(rivals)
        best = max(leaders, key=lambda wheel: (self.python.rank(wheel.tags), wheel.build))
        self._warn_of_doubts(best, candidates)
        return best

    def _objection(self, wheel: Wheel, wanted: list[Wanted]) -> str:
        objection = next(filter(None, (item.objection(wheel) for item in wanted)), "")
        objection = objection or self.python.objection(wheel.tags)
        # Some accelerators' plugins go with a framework's CPU build, so one that is asked for by its mark is allowed.
        asked_for = any(f"+{mark}" in item.text.lower() for item in wanted for mark in marks(wheel))
        return objection or ("" if asked_for and is_cpu_build(wheel) else self.sdk.objection(wheel))

    def _rank(self, wheel: Wheel, wanted: list[Wanted]) -> tuple[Any, ...]:
        """A build for the SDK beats even a newer wheel with no mark, which is often the project's CPU build."""
        admitted = self.prerelease or not wheel.version.is_prerelease or all(item.admits_prereleases for item in wanted)
        return bool(marks(wheel)), admitted, Version(wheel.version.public), self.sdk.built_for(wheel)

    def _warn_of_doubts(self, best: Wheel, candidates: list[Wheel]) -> None:
        if not self.sdk.can_judge(best):
            self.reporter.warning(f"{best.source} is the only build, but the job's SDK is unknown, so it may not fit.")
        elif not marks(best) and any(map(marks, candidates)) and self.sdk.is_an_accelerators:
            self.reporter.warning(f"No build of {best.project} for {self.sdk} fits; {best.source} may be a CPU build.")

    def _nothing_fits(self, objections: Mapping[Wheel, str]) -> Failure:
        project = next(iter(objections)).project
        # The near misses come last, next to the remedy, where a long list is not cut.
        ordered = sorted(objections, key=lambda wheel: (not self.python.objection(wheel.tags), is_cpu_build(wheel)))
        remedy = "use the version, Python and SDK of one of these, or publish a wheel that fits this job."
        if is_cpu_build(nearest := ordered[-1]):
            remedy += f" If the CPU build is meant, name it: {_glob_for(nearest)}."
        return Failure(
            "no-wheel-fits",
            f"No wheel of {project} fits {self.python.interpreter} on {self.python.platform} and {self.sdk}",
            [f"{wheel.source}: {objections[wheel]}." for wheel in ordered],
            remedy=remedy,
        )


def _candidates(found: Mapping[Wanted, list[Wheel]]) -> list[Wheel]:
    """A narrow pattern beside a wide one narrows the choice. Patterns with nothing in common pool their wheels."""
    pooled = list(dict.fromkeys(wheel for wheels in found.values() for wheel in wheels))
    common = set(pooled).intersection(*found.values())
    return [wheel for wheel in pooled if wheel in common] or pooled


def _same_release(one: Wheel, other: Wheel) -> bool:
    return (one.version.release, one.version.pre, one.version.dev, bool(marks(one))) == (
        other.version.release,
        other.version.pre,
        other.version.dev,
        bool(marks(other)),
    )


def _unjudged_variant(wheel: Wheel) -> tuple[str, int]:
    """What the newest build must not win by: the torch that it needs, or Paddle 2's CUDA 11.7 spelled `.post117`."""
    torch = re.search(r"(?:torch|pt)\.?(\d+(\.\d+)?)", wheel.local_version)
    post = wheel.version.post or 0
    return torch[1] if torch else "", post if 100 <= post < 200 else 0


def _sdk_unknown(fitting: list[Wheel]) -> Failure:
    return Failure(
        "sdk-unknown",
        f"{fitting[0].project} has builds for different SDKs, and this job's SDK is unknown",
        [wheel.source for wheel in fitting],
        remedy="set sdk-tag in fetch-wheels, set up the accelerator and its SDK first, or name one build with a glob.",
    )


def _several_builds(leaders: list[Wheel]) -> Failure:
    return Failure(
        "several-builds",
        f"Several builds of {leaders[0].project} fit, and the job's SDK does not tell them apart",
        [wheel.source for wheel in leaders],
        remedy=f"name one with a glob: {' or '.join(dict.fromkeys(map(_glob_for, leaders)))}.",
    )


def _glob_for(wheel: Wheel) -> str:
    """In the file's own spelling, which the parsed version has lost."""
    project, version, *_ = wheel.file_name.split("-")
    return f"{project}-{re.sub(r'.*[+]', '*+', version)}-*.whl"
