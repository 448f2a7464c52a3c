"""fetch-wheels and publish-wheels against a real SeaweedFS, beside the aws command."""

import itertools
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks.fetch import MB, PEAK_MEMORY
from benchmarks.harness import bench, race
from tests.support.parts import part
from tests.support.release_wheels import make_wheel
from tests.support.storage import BUCKET, Relay, Storage


class Scene:
    def __init__(self, place, storage):
        self.storage, self.cache, self.job = storage, place.tool_cache, place.job()
        self.job.env.update(storage.variables)
        self.aws, self.new_folders = part("awscli") / "bin/aws", itertools.count()

    def build(self, name, size=0):
        return make_wheel(self.job.workspace / "dist", name, size=size)

    def build_compressed(self):
        """Its one large member is real machine code, which publish-wheels has to inflate."""
        wheel, code = self.build("z-1.0-py3-none-any.whl"), (part("storage") / "bin/weed").read_bytes()
        archive = zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("z/library.so", "w") as stream:
            blocks = itertools.cycle(code[start : start + MB] for start in range(0, len(code), MB))
            while wheel.stat().st_size < 200 * MB:
                stream.write(next(blocks))
        return wheel

    def publish(self, files, folder):
        return self.job.uses("publish-wheels", {"files": files, "to": f"s3://{BUCKET}/{folder}"}).ok()

    def fetch(self, folder, hit):
        inputs = {"wheels": "p", "from": f"s3://{BUCKET}/{folder}", "sdk-tag": "cu128", "path": "out"}
        step = self.job.uses("fetch-wheels", inputs).ok()
        assert step.outputs["cache-hit"] == hit
        return step

    def copy(self, source, target, then="true"):
        self.job.run(f"{self.aws} s3 cp --quiet {source} {target}; {then}").ok()

    def reset(self, contender):
        for folder in [self.job.workspace / "out", *(self.cache.glob("*/wheel-*") if "cold" in contender else ())]:
            shutil.rmtree(folder, ignore_errors=True)


def transfers(scene, wheel, compressed, rate):
    speed = f"{rate // MB} MB/s a connection" if rate else "no throttle"
    fetching = {
        "fetch-wheels, cold": lambda: scene.fetch("three", "false"),
        "fetch-wheels, warm": lambda: scene.fetch("three", "true"),
        "aws s3 cp and sha256sum": lambda: scene.copy(f"s3://{BUCKET}/three/{wheel.name}", "out/", "sha256sum out/*"),
    }
    publishing = {
        "publish-wheels": lambda: scene.publish(wheel, next(scene.new_folders)),
        "publish-wheels, a compressed wheel": lambda: scene.publish(compressed, next(scene.new_folders)),
        "aws s3 cp": lambda: scene.copy(wheel, f"s3://{BUCKET}/{next(scene.new_folders)}/"),
    }
    with Relay(scene.storage.port, rate) as relay:
        scene.job.env["AWS_ENDPOINT_URL"] = relay.url if rate else scene.storage.url
        cold, warm, aws = race(f"One of three 200 MB builds, {speed}", fetching, runs=3, before=scene.reset).values()
        print(f"  cold {aws / cold:.1f} x aws, warm {aws / warm:.1f} x (targets 2 and 10, when throttled)")
        race(f"Publishing 200 MB, {speed}", publishing, runs=3, warm_up=0)
    scene.job.env["AWS_ENDPOINT_URL"] = scene.storage.url


def many_keys(scene):
    names = (f"many/q{number}-1.0-py3-none-any.whl" for number in range(10_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scene.storage.put, names, itertools.repeat(b"x")))
    versions = itertools.count(1)

    def publish():
        scene.publish(scene.build(f"p-{next(versions)}-py3-none-any.whl"), "many")

    race("10,000 wheels that another tool uploaded", {"the first publish-wheels": publish}, runs=1, warm_up=0)
    contenders = {
        "fetch-wheels": lambda: scene.fetch("many", "false"),
        "publish-wheels": publish,
        "aws s3 ls": lambda: scene.job.run(f"{scene.aws} s3 ls s3://{BUCKET}/many/").ok(),
    }
    race("10,000 wheels in the folder", contenders, runs=3, warm_up=0)


def peak_memory(scene, size):
    wheel = scene.build(f"p-{size}-py3-none-any.whl", size * MB)
    scene.job.prefix = [sys.executable, "-c", PEAK_MEMORY]
    peaks = [int(step.stdout) / MB for step in (scene.publish(wheel, size), scene.fetch(size, "false"))]
    print("\nPeak memory for {} MB: publishing {:.0f} MB, fetching {:.0f} MB".format(size, *peaks))
    scene.job.prefix = []


def main():
    with bench() as place, Storage(place.folder / "storage", place.tool_cache) as storage, storage.entered():
        scene = Scene(place, storage)
        *_, right = (scene.build(f"p-1.0+cu{sdk}-py3-none-any.whl", 200 * MB) for sdk in (118, 130, 128))
        scene.publish("dist", "three")
        compressed = scene.build_compressed()
        for rate in (5 * MB, 25 * MB, None):
            transfers(scene, right, compressed, rate)
        many_keys(scene)
        for size in (200, 2000):
            peak_memory(scene, size)
