"""Scripts that run as children: drivers in our interpreter, frameworks in the job's, with the standard library only.

Vendors' libraries print freely, so a probe sends its findings as marked JSON lines. A vendor's own probe is in its
folder, and builds on `devices` or `runtime`.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any, NoReturn

MARK = "@@accel-actions@@"
_sending = threading.Lock()


def send(**findings: object) -> None:
    """A list adds to what was sent under its name before. Threads may send at the same time."""
    with _sending:
        print(f"\n{MARK}{json.dumps(findings, default=str)}", file=sys.__stdout__, flush=True)


def finish(**findings: object) -> NoReturn:
    """Leaves at once: a framework's own teardown takes longer than the check, and can hang."""
    send(**findings)
    sys.stderr.flush()
    os._exit(0)


def findings_in(output: str) -> Any:
    """The caller gives them their type: that of the probe which it ran."""
    findings: dict[str, Any] = {}
    for line in output.split("\n"):
        if line.startswith(MARK):
            try:
                sent = json.JSONDecoder().raw_decode(line[len(MARK) :])[0]
            except ValueError:
                continue  # cut short by a crash
            for name, value in sent.items():
                findings[name] = findings.get(name, []) + value if isinstance(value, list) else value
    return findings


def without_findings(output: str) -> str:
    return "\n".join(line for line in output.split("\n") if not line.startswith(MARK))
