"""SDK and Python versions, compared as numbers."""

from __future__ import annotations

import re
from typing import Tuple

Numbers = Tuple[int, ...]


def numbers(text: str) -> Numbers:
    """The first dotted run of digits: `V12.10.1-beta` gives (12, 10, 1)."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Numbers) -> str:
    return ".".join(map(str, version))


def has_prefix(version: str, prefix: str) -> bool:
    """12.1 is a prefix of 12.1.3, not of 12.10. A missing part counts as 0, so 12.1.0 is one of 12.1."""
    have, wanted = numbers(version), numbers(prefix)
    return not wanted or (bool(have) and (have + (0,) * len(wanted))[: len(wanted)] == wanted)
