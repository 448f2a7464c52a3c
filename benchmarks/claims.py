"""claim-devices on a host with a stand-in driver: how fast a device changes hands, and a long run with random kills."""

import statistics
import time

from benchmarks.harness import bench
from tests.support.parts import need_docker, need_root
from tests.support.processes import wait_until
from tests.support.shared_host import GPUS, SharedHost


def handover(host, rounds=15):
    locked, returned = [], []
    holder = host.start("runner-0", "all")
    holder.devices(60)
    device = next(host.claims.glob("device-*"))
    for number in range(1, rounds + 1):
        name = f"runner-{number}"
        waiter = host.start(name, "all")
        wait_until(lambda name=name: any(name in place.read_text() for place in host.claims.glob("queue-*")))
        time.sleep(0.1 + number % 5 / 100)
        started = time.perf_counter()
        holder.end(killed=True)
        while name not in device.read_text():
            time.sleep(0.001)
        locked.append(time.perf_counter() - started)
        waiter.devices(60)
        returned.append(time.perf_counter() - started)
        holder = waiter
    holder.end()
    print(f"\nFrom the holder's SIGKILL, median and worst of {rounds}")
    for title, times in (("the next job has the devices", locked), ("it has tested them and its step ends", returned)):
        print(f"  {title:44}{statistics.median(times):9.3f} s {max(times):7.3f} s", flush=True)


def long_run(host, jobs=200, runners=16):
    started = time.perf_counter()
    outcomes = host.run(jobs, runners, seed=1)
    last = host.start("last", GPUS)
    free = last.devices(10) or ()
    last.end()
    print(f"\n{jobs} jobs from {runners} runners and two users, in {time.perf_counter() - started:.0f} s")
    print(f"  killed while waiting: {sum(outcome.waited is None for outcome in outcomes)}; all the others were served")
    print(f"  held twice: {sum(len(outcome.shared) for outcome in outcomes)}; lost: {GPUS - len(free)}")
    for needs in sorted({outcome.needs for outcome in outcomes}):
        waits = [outcome.waited for outcome in outcomes if outcome.needs == needs and outcome.waited]
        median = statistics.median(waits)
        print(f"  {len(waits):3} jobs for {needs}: median wait {median:.1f} s, worst {max(waits):.1f} s")


def main():
    need_root()
    need_docker()
    with bench() as place:
        place.folder.chmod(0o755)
        host = SharedHost(place.folder / "host", place.action)
        handover(host)
        long_run(host)
