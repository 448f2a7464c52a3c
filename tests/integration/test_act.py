import pytest

from tests.support.act import debian_image, run_act
from tests.support.machine import write

WORKFLOW = """
on: push
jobs:
  test:
    runs-on: runner
    steps:
      - uses: org/accel-actions/setup-accelerator@v1
        with:
          accelerator: %s
      - id: device
        uses: org/accel-actions/verify-device@v1
      - run: echo "found ${{ steps.device.outputs.device-count }} ${{ steps.device.outputs.accelerator }}"
"""


@pytest.fixture(params=["host", "container"])
def run_workflow(request, scratch, action):
    platform = "-self-hosted" if request.param == "host" else debian_image()

    def run(accelerator):
        write(scratch / f"project/.github/workflows/{scratch.name}.yml", WORKFLOW % accelerator)
        return run_act(scratch / "project", action, scratch, platforms={"runner": platform})

    return run


def test_a_cpu_job_passes(run_workflow):
    done = run_workflow("cpu")
    assert done.returncode == 0, done.stdout
    assert "found 1 cpu" in done.stdout


def test_a_cuda_job_stops_at_the_check_where_there_is_no_gpu(run_workflow):
    done = run_workflow("cuda")
    assert done.returncode == 1
    assert "(no-device)" in done.stdout
    assert "| found" not in done.stdout
