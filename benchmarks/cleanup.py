"""cleanup-workspace, as a step, against `rm -rf`: on the disk of the temporary folder, and on tmpfs."""

import os
import sys
import time

from benchmarks.harness import bench, race

TMPFS = "/dev/shm"
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def fill(workspace, files, per_folder, content=b""):
    """All in one subtree, twenty folders to a parent."""
    for number in range(files // per_folder):
        folder = workspace / "tree" / str(number // 20) / str(number)
        folder.mkdir(parents=True)
        for index in range(per_folder):
            fd = os.open(f"{folder}/file-{index}.o", os.O_WRONLY | os.O_CREAT)
            os.write(fd, content)
            os.close(fd)


def against_rm(place, title, files, per_folder, runs):
    job = place.job()
    job.uses("cleanup-workspace").ok()

    def before(_name):
        assert not os.listdir(job.workspace)
        fill(job.workspace, files, per_folder, b"x" * 2000)
        os.sync()  # a job's files have reached the disk by the time that it ends

    contenders = {
        "cleanup-workspace": lambda: job.uses("cleanup-workspace").ok(),
        "rm -rf": lambda: job.run("rm -rf ./*").ok(),
    }
    race(title, contenders, runs=runs, warm_up=0, before=before)


def growth(place):
    print("\nTime and memory as the tree grows, on tmpfs")
    for shape, per_folder in (("one subtree", 100), ("one directory", None)):
        for files in (100_000, 1_000_000):
            job = place.job()
            fill(job.workspace, files, per_folder or files)
            job.prefix = [sys.executable, "-S", "-c", PEAK_MEMORY]
            started = time.perf_counter()
            kibibytes = int(job.uses("cleanup-workspace").ok().stdout)
            seconds = time.perf_counter() - started
            print(f"  {files:9,} files in {shape:25}{seconds:9.3f} s {kibibytes / 1024:7.0f} MiB", flush=True)


def main():
    with bench() as disk:
        job = disk.job()
        contenders = {
            "cleanup-workspace": lambda: job.uses("cleanup-workspace").ok(),
            "with stop-leftovers: false": lambda: job.uses("cleanup-workspace", {"stop-leftovers": "false"}).ok(),
        }
        race("An empty workspace", contenders, runs=9)
        against_rm(disk, "100,000 files on disk, 20 a folder", 100_000, 20, runs=2)
        against_rm(disk, "100,000 files on disk, in one directory", 100_000, 100_000, runs=1)
    with bench(TMPFS) as memory:
        against_rm(memory, "100,000 files on tmpfs, 20 a folder", 100_000, 20, runs=3)
        growth(memory)
