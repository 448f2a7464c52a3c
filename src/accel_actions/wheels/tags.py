"""The wheel tags that the job's Python accepts, which need not be those of the Python that we run in."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Collection, Mapping

from packaging import tags

from accel_actions import probes
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline, run
from accel_actions.versions import dotted, numbers

_OLD_MANYLINUX_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_AS_32_BIT = {"x86_64": "i686", "aarch64": "armv7l"}


@dataclass(frozen=True)
class PythonTags:
    ranks: Mapping[tags.Tag, int]  # higher is better
    interpreter: str  # in words, like `platform`
    platform: str
    markers: dict[str, str]

    def rank(self, wheel_tags: Collection[tags.Tag]) -> int:
        return max(self.ranks[tag] for tag in wheel_tags if tag in self.ranks)

    def objection(self, wheel_tags: Collection[tags.Tag]) -> str:
        if any(tag in self.ranks for tag in wheel_tags):
            return ""
        platforms = {tag.platform for tag in wheel_tags}
        if platforms.isdisjoint(tag.platform for tag in self.ranks):
            return f"it is for {' or '.join(sorted(platforms))}, not {self.platform}"
        pythons = {f"{tag.interpreter}-{tag.abi}" for tag in wheel_tags}
        return f"it is for {' or '.join(sorted(pythons))}, not {self.interpreter}"


def tags_of(python: Interpreter, job: Job) -> PythonTags:
    script = Path(probes.__file__).with_name("wheel_tags.py")
    finished = run([python.executable, "-I", "-S", "-B", script], Deadline(60), job.variables)
    facts = probes.findings_in(finished.stdout)
    if not facts:
        problem = f"{python.executable} cannot say which wheels it takes"
        raise Failure("python-unusable", problem, [f"It {finished.ending}.", finished.tail()])
    return tags_from(python.version, facts)


def tags_from(python_version: str, facts: Mapping[str, Any]) -> PythonTags:
    version, implementation = numbers(python_version)[:2], facts["implementation"]
    machine = _AS_32_BIT.get(facts["machine"], facts["machine"]) if facts["is_32_bit"] else facts["machine"]
    libc, (major, minor) = facts["libc"][0], (*numbers(facts["libc"][1]), 0, 0)[:2]
    platforms = _platforms(libc, major, minor, machine)
    interpreter = "{}{}{}".format(tags.INTERPRETER_SHORT_NAMES.get(implementation, implementation), *version)
    if implementation == "cpython":
        abi = "cp" + facts["soabi"].split("-")[1]
        abis = dict.fromkeys([abi, abi.replace("d", "")])  # a debug build also loads ordinary extensions
        specific = tags.cpython_tags(version, abis, platforms)
    else:
        abi = "_".join(facts["soabi"].split("-")[:2])
        specific = tags.generic_tags(interpreter, [abi], platforms)
    best_first = dict.fromkeys([*specific, *tags.compatible_tags(version, interpreter, platforms)])
    return PythonTags(
        {tag: -position for position, tag in enumerate(best_first)},
        f"Python {dotted(version)} ({abi})",
        f"{machine} with {libc} {major}.{minor}",
        {
            "implementation_name": implementation,
            "platform_machine": facts["machine"],
            "python_full_version": python_version,
            "python_version": dotted(version),
        },
    )


def _platforms(libc: str, major: int, minor: int, machine: str) -> list[str]:
    if libc == "macos":
        return list(tags.mac_platforms((major, minor), machine))
    names = []
    for older in range(minor, -1, -1):
        names.append(f"{'musllinux' if libc == 'musl' else 'manylinux'}_{major}_{older}")
        if libc == "glibc" and older in _OLD_MANYLINUX_NAMES:
            names.append(_OLD_MANYLINUX_NAMES[older])
    return [f"{name}_{machine}" for name in (*names, "linux")]
