"""The one best wheel of each project, and why it won."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Mapping, NamedTuple, Sequence

from packaging.version import Version

from accel_actions.reporting import Reporter
from accel_actions.versions import Numbers
from accel_actions.wheels.choosing import refusals
from accel_actions.wheels.choosing.job_build import JobBuild
from accel_actions.wheels.choosing.marks import has_unknown_mark, marks_of
from accel_actions.wheels.choosing.patterns import WheelPattern
from accel_actions.wheels.choosing.python_tags import PythonTags
from accel_actions.wheels.wheel import Wheel


class _Rank(NamedTuple):
    is_marked: bool  # a wheel with no mark is often the project's CPU build, so even a newer one loses
    is_understood: bool
    is_admitted: bool
    version: Version
    has_given_tag: bool
    sdk_closeness: Numbers
    torch_closeness: Numbers


_WHY_IT_LOST = (
    "is not built for this job",
    "has an unknown mark",
    "is a pre-release",
    "is older",
    "lacks the given SDK tag",
    "is for a less close SDK",
    "is for a less close torch",
)


@dataclass(frozen=True)
class ProjectWheels:
    """One project's wheels, and the patterns that matched them."""

    wheels: Sequence[Wheel]
    patterns: Sequence[WheelPattern]

    def is_named_in_full(self, wheel: Wheel) -> bool:
        return any(pattern.names_in_full(wheel) for pattern in self.patterns)


def by_project(matches: Mapping[WheelPattern, Sequence[Wheel]]) -> dict[str, ProjectWheels]:
    """A narrow pattern beside a wide one narrows the choice. Patterns with nothing in common pool their wheels."""
    projects: dict[str, dict[WheelPattern, list[Wheel]]] = defaultdict(lambda: defaultdict(list))
    for pattern, wheels in matches.items():
        for wheel in wheels:
            projects[wheel.project][pattern].append(wheel)
    candidates = {}
    for project, found in projects.items():
        pooled = list(dict.fromkeys(wheel for wheels in found.values() for wheel in wheels))
        common = set(pooled).intersection(*found.values())
        candidates[project] = ProjectWheels([wheel for wheel in pooled if wheel in common] or pooled, list(found))
    return candidates


@dataclass(frozen=True)
class Chooser:
    python: PythonTags
    build: JobBuild
    reporter: Reporter
    prerelease: bool = False

    def choose(self, candidates: ProjectWheels) -> Wheel:
        """Of wheels that differ in nothing that counts, the first wins."""
        objections = {wheel: self.objection(wheel, candidates.patterns) for wheel in candidates.wheels}
        fitting = [wheel for wheel in objections if not objections[wheel]]
        if not fitting:
            named = list(filter(candidates.is_named_in_full, objections))
            if len(named) != 1:
                raise refusals.nothing_fits(objections, self.python, self.build)
            self.reporter.warning(f"{named[0]} is taken because it is named in full, but {objections[named[0]]}.")
            return named[0]
        ranks = {wheel: self._rank(wheel, candidates.patterns) for wheel in fitting}
        best = max(self._leaders(ranks), key=lambda wheel: (self.python.rank(wheel), wheel.build))
        self.reporter.info(f"Chose {best}: {self._why(best, ranks, len(objections))}.")
        self._warn_of_doubts(best, candidates.wheels)
        return best

    def objection(self, wheel: Wheel, patterns: Sequence[WheelPattern]) -> str:
        marks = marks_of(wheel)
        # Some accelerators' plugins go with a framework's CPU build, so one that is asked for by its mark is allowed.
        is_asked_for = marks.is_cpu_build and any(f"+{marks.sdk_text}" in item.text.lower() for item in patterns)
        return (
            next(filter(None, (item.objection(wheel) for item in patterns)), "")
            or self.python.objection(wheel)
            or self.build.torch_objection(marks)
            or ("" if is_asked_for else self.build.sdk_objection(marks))
        )

    def _rank(self, wheel: Wheel, patterns: Sequence[WheelPattern]) -> _Rank:
        marks, tag = marks_of(wheel), self.build.given_tag
        return _Rank(
            bool(marks),
            not has_unknown_mark(wheel),
            self.prerelease or not wheel.version.is_prerelease or all(item.admits_prereleases for item in patterns),
            Version(wheel.version.public),
            "." in tag and wheel.local_version == tag,
            self.build.sdk_closeness(marks),
            self.build.torch_closeness(marks),
        )

    def _leaders(self, ranks: Mapping[Wheel, _Rank]) -> list[Wheel]:
        """Fails where the winner would be a guess."""
        all_marks = list(map(marks_of, ranks))
        if not all(map(self.build.knows_sdk_for, all_marks)) and len({marks.sdk_text for marks in all_marks}) > 1:
            raise refusals.sdk_unknown(list(ranks))
        top = max(ranks.values())
        leaders = [wheel for wheel in ranks if ranks[wheel] == top]
        # A build that only adds to another's mark, as `+gpu.debug` does to `+gpu`, is the special one.
        parts = {wheel: set(wheel.local_version.split(".")) - {""} for wheel in leaders}
        plainest = [wheel for wheel in leaders if all(parts[wheel] <= other for other in parts.values())]
        if not plainest:
            raise refusals.several_builds(leaders, self.build)
        rivals = [wheel for wheel in ranks if ranks[wheel][:2] == top[:2] and _same_release(wheel, leaders[0])]
        if len(set(map(self._unjudged_variant, rivals))) > 1:
            raise refusals.several_builds(rivals, self.build)
        return plainest

    def _unjudged_variant(self, wheel: Wheel) -> object:
        """What the newest build must not win by: a torch that the job lacks, or an SDK spelled as `.post117`."""
        marks, post = marks_of(wheel), wheel.version.post or 0
        return None if self.build.torch else (marks.torch, marks.cxx11_abi), post if 100 <= post < 200 else 0

    def _why(self, best: Wheel, ranks: Mapping[Wheel, _Rank], count: int) -> str:
        marks = marks_of(best)
        built = f"it is built for {marks}, and " if marks else ""
        rival = max((wheel for wheel in ranks if wheel != best), key=ranks.__getitem__, default=None)
        if not rival:
            return built + (f"no other of the {count} wheels fits" if count > 1 else "it is the only wheel")
        reasons = (reason for reason, ours, its in zip(_WHY_IT_LOST, ranks[best], ranks[rival]) if ours != its)
        return f"{built}the next best, {rival}, {next(reasons, 'is no better a fit')}"

    def _warn_of_doubts(self, best: Wheel, wheels: Sequence[Wheel]) -> None:
        marks, others = marks_of(best), [marks_of(wheel) for wheel in wheels]
        if not self.build.knows_sdk_for(marks):
            self.reporter.warning(f"{best} is the only build, but the job's SDK is unknown, so it may not fit.")
        elif marks.torch and not self.build.torch:
            self.reporter.warning(f"{best} is built for {marks}, and the job has no torch yet.")
        elif not marks and any(others) and self.build.has_accelerator:
            has_cpu_build = any(other.is_cpu_build for other in others)
            doubt = "does not say what it is built for" if has_cpu_build else "may be a CPU build"
            self.reporter.warning(f"No build of {best.project} for {self.build} fits; {best} {doubt}.")


def _same_release(one: Wheel, other: Wheel) -> bool:
    return all(getattr(one.version, part) == getattr(other.version, part) for part in ("release", "pre", "dev"))
