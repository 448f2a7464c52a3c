"""Reading the SDK that a wheel's local version names, as in `2.5.1+rocm6.2`."""

from __future__ import annotations

import re

from accel_actions.versions import Numbers, numbers


def version_after(word: str, local_version: str) -> Numbers | None:
    """`word` is a regular expression. With no dots, `330` is 3.3.0; a date or a commit hash is no version."""
    found = re.search(rf"(?<![a-z])(?:{word})(?![a-z])(?:\.?(\d+(?:\.\d+)*)(\w*))?", local_version)
    if not found:
        return None
    version, rest = numbers(found[1] or ""), found[2] or ""
    if re.fullmatch(r"[a-f][\da-f]{4,}", rest):
        version = version[:-1]
    if len(version) == 1 and 10 <= version[0] < 1000:
        return tuple(map(int, str(version[0])))
    return version[: next((place for place, part in enumerate(version) if part >= 10000), 4)]


def same_major_and_no_newer(built_for: Numbers, available: Numbers) -> bool:
    return not built_for or (built_for[:1] == available[:1] and built_for[: len(available)] <= available)
