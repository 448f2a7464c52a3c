"""Runs the README's workflow and each example under act, from a real release."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import fake_cuda, sample_project, storage, vendors
from tests.support.act import debian_image, python_38_image
from tests.support.machine import write
from tests.support.packages import wheel
from tests.support.parts import ROOT
from tests.support.pipeline import Pipeline


@pytest.fixture
def pipeline(scratch, machine, released, session_folder):
    return Pipeline(scratch, machine, released, session_folder)


def passes(done, *shown):
    assert done.returncode == 0, done.stdout
    for text in (*shown, "1 passed", "Removed "):
        assert text in done.stdout, done.stdout


def stops_at_the_check(done, cause="no-device"):
    assert done.returncode == 1, done.stdout
    assert f"({cause})" in done.stdout, done.stdout
    assert "test session starts" not in done.stdout
    assert "Success - Post" in done.stdout.partition(f"({cause})")[2], done.stdout


def add_gpu(machine, scratch):
    fake_cuda.add_gpu(machine)
    return {"LD_LIBRARY_PATH": fake_cuda.build_driver(scratch / "driver")}


@contextmanager
def github_in_a_container(folder):
    """The job's container joins this one's network, which has loopback alone."""
    shutil.copy(ROOT / "tests/support/github.py", folder.parent)
    serve = ["python3", "/files/github.py", "--port=8765", "--repository=org/jax-ipu", "--token=private"]
    run = ["docker", "run", "--rm", "-d", "--network=none", f"-v{folder.parent}:/files:ro", debian_image()]
    container = subprocess.check_output([*run, *serve, f"/files/{folder.name}"], text=True).strip()
    try:
        yield f"--network=container:{container}"
    finally:
        subprocess.run(["docker", "kill", container], capture_output=True)


@pytest.mark.parametrize("where", ["host", "container"])
def test_the_readme(pipeline, machine, scratch, where):
    workflow = "name: readme\non: push\n" + re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "README.md").read_text())[1]
    shutil.rmtree(pipeline.project / "backends")
    if where == "container":
        pipeline.platform = pipeline.image
        pipeline.arguments = [f"--container-options=-v {' -v '.join(pipeline.volumes)}"]
    stops_at_the_check(pipeline.run_text(workflow))
    pipeline.env.update(add_gpu(machine, scratch))
    passes(pipeline.run_text(workflow), "computed on cuda:0", "scipy 1.0")


def test_jax_on_ipus(pipeline, machine, scratch):
    for sdk in (310, 320, 330):
        wheel(scratch / "assets", "jaxlib", f"0.3.15+ipu.sdk{sdk}", tag=f"cp38-none-manylinux2014_{os.uname().machine}")
    wheel(scratch / "assets", "jax", "0.3.16+ipu")
    pipeline.image = python_38_image()
    pipeline.env.update(vendors.ipu(machine, devices=0), GITHUB_API_URL="http://127.0.0.1:8765")
    with github_in_a_container(scratch / "assets") as network:
        pipeline.arguments = [network, "--secret=WHEELS_TOKEN=private"]
        done = pipeline.run("jax-ipu", sdk="3.3.0")
        passes(done, "jaxlib 0.3.15+ipu.sdk330", "JAX_IPU_DEVICE_COUNT=2 JAX_IPU_MODEL_NUM_TILES=16", "simulated")
        assert re.search(r"python-version +3\.8\.", done.stdout)
        stops_at_the_check(pipeline.run("jax-ipu", without="simulated-devices: 2", sdk="3.3.0"))


def test_keras_on_a_gpu_and_on_the_cpu(pipeline, machine, scratch):
    stops_at_the_check(pipeline.run("keras", accelerator="cuda", backend="torch"))
    pipeline.env.update(add_gpu(machine, scratch), **vendors.behaviour(jax={"backend": "cpu"}))
    passes(pipeline.run("keras", accelerator="cuda", backend="torch"), "computed on cuda:0")
    passes(pipeline.run("keras", accelerator="cpu", backend="jax"), "computed on cpu:0")


def test_keras_on_a_tpu(pipeline, machine):
    pipeline.env.update(vendors.tpu(machine))
    passes(pipeline.run("keras", accelerator="tpu", backend="tensorflow"), "libtpu/libtpu.so", "SPARSECORES=2")


def test_paddle_on_metax(pipeline, machine, scratch):
    stops_at_the_check(pipeline.run("paddle-metax", event="workflow_dispatch"))
    pipeline.env.update(vendors.maca(machine))
    pipeline.arguments = [f"--secret=STORAGE_KEY_ID={storage.KEY_ID}", f"--secret=STORAGE_KEY={storage.SECRET}"]
    with storage.Storage(scratch / "storage", scratch / ".cache/act/tool_cache") as server, server.entered():
        server.s3.create_bucket(Bucket="paddle-wheels")
        pipeline.env.update(AWS_ENDPOINT_URL=server.url, AWS_EC2_METADATA_DISABLED="true")
        pipeline.is_in_loopback_namespace = True
        passes(pipeline.run("paddle-metax", event="workflow_dispatch"), "computed on metax_gpu:0", "workers [1 item]")
        stored = " ".join(item["Key"] for item in server.s3.list_objects_v2(Bucket="paddle-wheels")["Contents"])
    assert re.search(r"metax/nightly/\w{40}/paddle_metax_gpu-1.0\+maca3.3.0-py3-none-any.whl", stored)


def test_pytorch_on_xpus(pipeline, machine, scratch):
    write(scratch / ".condarc", f"channel_alias: {sample_project.conda_mirror(scratch / 'mirror').as_uri()}")
    write(scratch / ".gitconfig", f'[url "{scratch.as_uri()}/"]\ninsteadOf = https://github.com/org/')
    pipeline.arguments = [f"--var=TRITON_COMMIT={sample_project.triton_repository(scratch / 'triton')}"]
    pipeline.arguments.append("--var=MKL_CHANNEL=intel")
    pipeline.needs_runner_workspace = True
    stops_at_the_check(pipeline.run("pytorch-xpu"))
    pipeline.env.update(vendors.xpu(machine), UV_NO_GITHUB_FAST_PATH="true")
    passes(pipeline.run("pytorch-xpu"), "computed on xpu:0, xpu:1", "triton 1.0", "artifact holds tests.xml")


@pytest.mark.parametrize("runner", ["gpu-h100", "tpu-v6e"])
def test_jax_kernels(pipeline, machine, scratch, runner):
    fake_cuda.add_toolkit(machine.path("/usr/local/cuda"), "12.8.0")
    if runner == "gpu-h100":
        stops_at_the_check(pipeline.run("jax-kernels", runner=runner, tests="attention"))
    pipeline.env.update(add_gpu(machine, scratch) if runner == "gpu-h100" else vendors.tpu(machine))
    extra = "scipy 1.0" if runner == "gpu-h100" else "libtpu 1.0"
    passes(pipeline.run("jax-kernels", runner=runner, tests="attention"), extra, "TIME_SECS=0 JAX_ENABLE_X64=0")
