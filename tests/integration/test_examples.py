"""Runs each example's own file under act, from a real release. Only images, mounts and what act lacks are changed."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import fake_cuda, sample_project, vendors
from tests.support.act import container_options, debian_image, python_38_image, run_act
from tests.support.machine import script, write
from tests.support.packages import wheel
from tests.support.parts import ROOT, part
from tests.support.release import commit_all

UPLOAD_ARTIFACT = """
inputs: {name: {}, path: {}}
runs:
  using: composite
  steps:
    - {shell: sh, run: 'echo "artifact holds $(ls ${{ inputs.path }})"'}
"""


@pytest.fixture(scope="module")
def packages(session_folder):
    part("act")
    return sample_project.package_folder(session_folder / "packages")


class Pipeline:
    def __init__(self, scratch, machine, released, packages):
        self.scratch = scratch
        self.project = sample_project.write_project(scratch / "project", scratch / "built")
        self.image = debian_image()
        self.arguments = []
        self.env = {"ACCEL_ACTIONS_SYSROOT": machine.root, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": packages}
        self.options = f"{container_options()} -v {scratch}:{scratch} -v {packages}:{packages}:ro"
        self.action = shutil.copytree(released, scratch / "action")
        workflow = self.action / ".github/workflows/accelerator-job.yml"
        # act lacks `$/`, and credentials given as one expression.
        text = re.sub(r"uses: \$/(.*)", lambda at: f"uses: org/accel-actions/{at[1]}@v1", workflow.read_text())
        text = re.sub(r" +credentials: \$.*\n", "", text.replace("/@v1", "@v1"))
        workflow.write_text(text.replace("options: ${{", f"options: {self.options} ${{{{"))
        write(scratch / "upload-artifact/action.yml", UPLOAD_ARTIFACT)

    def run(self, example, *, without="", event="push", **matrix):
        return self.run_text((ROOT / f"examples/{example}.yml").read_text().replace(without, ""), event, matrix)

    def run_text(self, text, event="push", matrix=None):
        text = re.sub(r"(?<=container: )\S.*|python:3.11-slim", self.image, text)
        text = text.replace("--privileged --network host", self.options)
        # act leaves this variable unset.
        text = text.replace("steps:\n", 'steps:\n      - run: echo "RUNNER_WORKSPACE=${PWD%/*}" >>"$GITHUB_ENV"\n')
        # act names its containers after the workflow.
        write(self.project / ".github/workflows/test.yml", re.sub("(?m)^name: ", f"name: {os.urandom(4).hex()}", text))
        commit_all(self.project)
        pin = re.search(r"actions/upload-artifact@\w+", (ROOT / "examples/pytorch-xpu.yml").read_text())[0]
        arguments = [
            f"--local-repository={pin}={self.scratch}/upload-artifact",
            *(f"--matrix={name}:{value}" for name, value in (matrix or {}).items()),
            *self.arguments,
        ]
        labels = ("self-hosted", "ubuntu-latest", "metax", "gpu-l4", "gpu-h100", "tpu-v6e")
        platforms = dict.fromkeys(labels, "-self-hosted")
        return run_act(
            self.project, self.action, self.scratch, platforms=platforms, event=event, arguments=arguments, env=self.env
        )


@pytest.fixture
def pipeline(scratch, machine, released, packages):
    return Pipeline(scratch, machine, released, packages)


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
        assert f"Installed in {part('python-3.8')}" in done.stdout
        stops_at_the_check(pipeline.run("jax-ipu", without="simulated-devices: 2", sdk="3.3.0"))


def test_keras_on_a_gpu_and_on_the_cpu(pipeline, machine, scratch):
    stops_at_the_check(pipeline.run("keras", accelerator="cuda", backend="torch"))
    pipeline.env.update(add_gpu(machine, scratch), **vendors.behaviour(jax={"backend": "cpu"}))
    passes(pipeline.run("keras", accelerator="cuda", backend="torch"), "computed on cuda:0")
    passes(pipeline.run("keras", accelerator="cpu", backend="jax"), "computed on cpu:0")


def test_keras_on_a_tpu(pipeline, machine):
    pipeline.env.update(vendors.tpu(machine))
    passes(pipeline.run("keras", accelerator="tpu", backend="tensorflow"), "libtpu/libtpu.so", "SPARSECORES=2")


def test_paddle_on_metax(pipeline, machine):
    stops_at_the_check(pipeline.run("paddle-metax", event="workflow_dispatch"))
    pipeline.env.update(vendors.maca(machine))
    done = pipeline.run("paddle-metax", event="workflow_dispatch")
    passes(done, "computed on metax_gpu:0", "uploaded paddle_metax_gpu-1.0+maca3.3.0-py3-none-any.whl to nightly/")


def test_pytorch_on_xpus(pipeline, machine, scratch):
    write(scratch / ".condarc", f"channel_alias: {sample_project.conda_mirror(scratch / 'mirror').as_uri()}")
    write(scratch / ".gitconfig", f'[url "{scratch.as_uri()}/"]\ninsteadOf = https://github.com/org/')
    pipeline.arguments = [f"--var=TRITON_COMMIT={sample_project.triton_repository(scratch / 'triton')}"]
    pipeline.arguments.append("--var=MKL_CHANNEL=intel")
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
    passes(pipeline.run("jax-kernels", runner=runner, tests="attention"), extra, "JAX_ENABLE_X64=0")


FAILING_SCRIPT = """
name: failing
on: push
jobs:
  test:
    uses: org/accel-actions/.github/workflows/accelerator-job.yml@v1
    with:
      runner: '["self-hosted", "metax"]'
      accelerator: cpu
      before-script: ./make-requirements
      requirements: made.txt
      artifact-path: logs
      script: |
        mkdir logs && python -c 'import tqdm' && touch "logs/$DEVICE_COUNT-device"
        false | cat
        touch logs/went-on
"""


def test_the_reusable_workflow_fails_in_a_pipe_and_still_uploads_and_cleans(pipeline):
    script(pipeline.project / "make-requirements", "echo tqdm > made.txt")
    done = pipeline.run_text(FAILING_SCRIPT)
    assert done.returncode == 1, done.stdout
    assert "Removed " in done.stdout.partition("artifact holds 1-device\n")[2], done.stdout
