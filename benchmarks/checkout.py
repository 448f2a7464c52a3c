"""A checkout with nested submodules, from a local folder: plain, with git-reference, and with a kept `.git`."""

import time

from benchmarks.harness import bench, race
from tests.support.git import bytes_fetched, checkout, commit, mirror_all, noise, project


def compare(place, files, size):
    top = project(place.folder / f"served-{files}", files, size)
    mirrors = mirror_all(top.parent, place.folder / f"mirrors-{files}")
    commit(top, {f"data/{number}": noise(number, size) for number in range(files // 50)})  # the mirrors are behind
    plain, borrowing, keeping = (place.job(f"{name}-{files}") for name in ("plain", "borrowing", "keeping"))

    def with_reference():
        template = borrowing.uses("git-reference", {"path": mirrors}).ok().outputs["template"]
        checkout(borrowing, top, {"GIT_TEMPLATE_DIR": template}).ok()

    def clean(name):
        jobs[name].uses("cleanup-workspace", {"keep": ".git" if jobs[name] is keeping else ""}).ok()

    jobs = {"git-reference and checkout": borrowing, "checkout": plain, "checkout after keep: .git": keeping}
    work = [with_reference, lambda: checkout(plain, top).ok(), lambda: checkout(keeping, top).ok()]
    race(f"3 repositories of {files} files of {size // 1000} kB", dict(zip(jobs, work)), runs=3, before=clean)
    ours, theirs = bytes_fetched(borrowing), bytes_fetched(plain)
    print(f"  fetched {ours // 1000:,} kB against {theirs // 1000:,} kB: {theirs / ours:.0f} times fewer bytes")
    started = time.perf_counter()
    borrowing.uses("git-reference", {"path": mirrors}).ok()
    print(f"  git-reference alone takes {time.perf_counter() - started:.2f} s")


def main():
    with bench() as place:
        compare(place, 100, 10_000)
        compare(place, 3000, 10_000)
