"""Times contenders in turn within one run, so that only their ratios matter."""

import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.action_copy import copy_with_libraries
from tests.support.runner import RunnerJob


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.action = copy_with_libraries(folder / "action")
        self.tool_cache = folder / "tool-cache"

    def job(self, runner="runner"):
        return RunnerJob(self.folder / runner, self.action, self.tool_cache)


@contextmanager
def bench(parent=None):
    folder = Path(tempfile.mkdtemp(prefix="accel-bench-", dir=parent))
    try:
        yield Bench(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def race(title, contenders, *, runs=5, warm_up=1, before=None):
    """Prints and returns median seconds by name. The first contender is ours. `before(name)` is not timed."""
    samples = {name: [] for name in contenders}
    for _ in range(warm_up + runs):
        for name, work in contenders.items():
            if before:
                before(name)
            started = time.perf_counter()
            work()
            samples[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(times[warm_up:]) for name, times in samples.items()}
    ours = next(iter(medians.values()))
    print(f"\n{title} (median of {runs})")
    for name, seconds in medians.items():
        print(f"  {name:44}{seconds:9.3f} s {seconds / ours:7.2f} x ours", flush=True)
    return medians
