"""Scripts that run as children: drivers in our interpreter, frameworks in the job's, with the standard library only.

Vendors' libraries print freely, so a probe sends its findings as marked JSON lines.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any, NoReturn

MARK = "@@accel-actions@@"


def send(**findings: object) -> None:
    print(f"\n{MARK}{json.dumps(findings, default=str)}", file=sys.__stdout__, flush=True)


def finish(**findings: object) -> NoReturn:
    """Leaves at once: a framework's own teardown takes longer than the check, and can hang."""
    send(**findings)
    sys.stderr.flush()
    os._exit(0)


def findings_in(output: str) -> dict[str, Any]:
    findings: dict[str, Any] = {}
    for line in output.split("\n"):
        if line.startswith(MARK):
            try:
                findings.update(json.JSONDecoder().raw_decode(line[len(MARK) :])[0])
            except ValueError:
                continue  # cut short by a crash
    return findings


def without_findings(output: str) -> str:
    return "\n".join(line for line in output.split("\n") if not line.startswith(MARK))
