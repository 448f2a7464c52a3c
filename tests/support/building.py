"""Jobs that compile with the real ccache, CMake, Ninja and nvcc."""

from collections import Counter

from tests.support.machine import write
from tests.support.parts import part

ARCHITECTURES = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"


def with_caches(job, caches="compiler", **inputs):
    job.env["PATH"] = f"{part('build-tools')}/bin:{job.env['PATH']}"
    job.uses("setup-accelerator", {"accelerator": "cpu", "caches": caches, **inputs}).ok()
    return job


def write_files(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    return folder


def outcomes(job):
    """Since the last look: h for a hit, m for a miss, u for a call that cannot be cached."""
    letters = ""
    for file in job.temp.glob("*/compiler/compiles"):
        letters += file.read_text()
        file.unlink()
    return dict(Counter(letters))


def build(job, script, env=None):
    """What it printed, and how the cache fared."""
    return job.run(script, env).ok().stdout.strip(), outcomes(job)
