"""Runs in the job's Python and says what decides which wheels it takes.

Our copy of packaging may be too new for that Python, so the tags themselves are worked out in wheels/tags.py.
"""

import json
import os
import re
import sys
import sysconfig


def libc() -> "tuple[str, str]":
    """The C library's name and version; on macOS, the system's."""
    if sys.platform == "darwin":
        import platform

        return "macos", platform.mac_ver()[0]
    with open("/proc/self/maps", errors="replace") as maps:
        musl = re.search(r"/\S*ld-musl\S*", maps.read())
    if musl:
        import subprocess

        return "musl", subprocess.run([musl[0]], stderr=subprocess.PIPE).stderr.decode().partition("Version")[2]
    return "glibc", os.confstr("CS_GNU_LIBC_VERSION") or ""


description = {
    "implementation": sys.implementation.name,
    "soabi": sysconfig.get_config_var("SOABI") or "",
    "machine": os.uname().machine,
    "is_32_bit": sys.maxsize < 2**32,
    "libc": libc(),
}
print("\n@@accel-actions@@" + json.dumps(description))
