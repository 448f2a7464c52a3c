from pathlib import Path

import pytest

from tests.support.fake_cuda import add_gpu
from tests.support.machine import script, write
from tests.support.packages import conda_package, sdist, wheel
from tests.support.parts import need_root, part, program
from tests.support.setting_up import setup, version

HOOK = 'export GREETING="hello $CONDA_PREFIX"; export LD_LIBRARY_PATH="$CONDA_PREFIX/lib:/opt/x:$LD_LIBRARY_PATH"'
ENVIRONMENT_FILE = """\ufeffname: ignored  # a comment
channels:
  - {channel}
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - greeter
  - pip:
      - -r needs.txt
variables:
  LEVEL: 3.10
"""


@pytest.fixture(scope="module")
def conda_forge(uv_in_cache):
    """These tests download from conda-forge, as installing the real parts does."""
    part("conda")


@pytest.fixture
def channel(scratch, conda_forge):
    conda_package(scratch / "channel", "greeter", "1", {"etc/conda/activate.d/greet.sh": HOOK, "share/note": "one"})
    conda_package(scratch / "channel", "extra", "1", {"etc/conda/activate.d/extra.sh": "export EXTRA=x$EXTRA"})
    return (scratch / "channel").as_uri()


@pytest.mark.parametrize("tool", ["micromamba", "conda"])
def test_an_environment_file_job_after_job(new_job, scratch, channel, tool):
    (scratch / "tools").mkdir()
    (scratch / "tools" / tool).symlink_to(program(tool) if tool == "micromamba" else part("conda") / "bin/conda")

    def next_job():
        job = new_job()
        job.env["PATH"] = f"{scratch}/tools:/usr/bin:/bin"
        wheel(job.workspace / "ci", "alpha")
        write(job.workspace / "ci/needs.txt", "--no-index\n-f .\nalpha")
        write(job.workspace / "ci/env.yml", ENVIRONMENT_FILE.format(channel=channel).replace("\n", "\r\n"))
        inputs = {"accelerator": "none", "environment-file": "ci/env.yml", "python-version": "3.10"}
        return job, job.uses("setup-accelerator", inputs).ok()

    job, step = next_job()
    prefix = Path(job.env["CONDA_PREFIX"])
    assert f"with {tool}" in step.log
    assert step.outputs["python-version"].startswith("3.10.")
    shown = job.run('python -c "import alpha"; echo "$GREETING|$LEVEL|$LD_LIBRARY_PATH|$CMAKE_PREFIX_PATH"').ok().stdout
    assert shown == f"hello {prefix}|3.10|/opt/x|{prefix}\n"
    job.run(f"pip install {wheel(scratch, 'beta')}").ok()
    write(job.home / ".local/lib/python3.10/site-packages/beta.py")

    job, step = next_job()
    assert "Installing" not in step.log
    assert job.run("python -c 'import beta'").status == 1
    inputs = {"conda-packages": "extra", "conda-channels": f"{channel}, conda-forge, nodefaults"}
    assert job.uses("setup-accelerator", inputs).ok().exported == {"EXTRA": "x"}
    with (prefix / "share/note").open("r+") as note:
        note.write("bad")

    job, _ = next_job()
    assert ((prefix / "share/note").read_text(), job.env.get("EXTRA")) == ("one", None)


def test_a_machine_with_no_conda_gets_micromamba_and_a_missing_python(job, conda_forge):
    job.env["PATH"] = "/usr/bin:/bin"
    step = job.uses("setup-accelerator", {"accelerator": "none", "python-version": "3.9"}).ok()
    assert "fetching micromamba" in step.log
    assert "(python 3.9)" in job.run("pip --version").ok().stdout
    assert job.env["VIRTUAL_ENV"] and "CONDA_PREFIX" not in job.env


def test_an_ordinary_user_with_a_read_only_home_keeps_its_condarc(new_job, scratch, channel):
    need_root()
    program("micromamba")
    job = new_job()
    job.become_ordinary_user()
    write(scratch / "home/.condarc", f"channels: [{channel}, conda-forge]")
    job.env.update(HOME=str(scratch / "home"), PATH="/usr/local/bin:/usr/bin:/bin")
    assert (
        job.uses("setup-accelerator", {"accelerator": "none", "conda-packages": "extra"}).ok().exported["EXTRA"] == "x"
    )


def test_a_source_is_built_again_when_condas_packages_change(new_job, scratch, channel):
    program("micromamba")
    reading = "Path('ext.py').write_text(Path(os.environ['CONDA_PREFIX'], 'include/fmt.h').read_text())"
    source = sdist(scratch, "ext", on_build=reading)
    for release in "12":
        conda_package(scratch / "headers", "headers", release, {"include/fmt.h": f"VERSION = {release}"})
    for release in "12":
        job = new_job()
        channels = f"file://{scratch}/headers conda-forge"
        setup(job, source, conda_packages=f"headers={release}", conda_channels=channels).ok()
        assert version(job, "ext") == release


def test_a_failed_solve_gives_the_reason(job, channel):
    program("micromamba")
    inputs = {"accelerator": "none", "conda-packages": "nowhere", "conda-channels": f"{channel} nodefaults"}
    assert "nowhere" in job.uses("setup-accelerator", inputs).failed("install-failed").error


def test_install_sdk_compiles_and_links_cuda(job, conda_forge, machine):
    part("cuda")
    inputs = {"accelerator": "cuda", "install-sdk": True, "sdk-version": "13"}
    assert job.uses("setup-accelerator", inputs).ok().outputs["sdk-tag"].startswith("cu13")
    write(job.workspace / "main.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")
    job.run("nvcc main.cu -o main && ./main").ok()
    again = job.uses("setup-accelerator", inputs).ok()
    assert (again.exported, again.path) == ({}, [])
    assert "stubs" not in job.env["LD_LIBRARY_PATH"]
    write(f"{again.outputs['sdk-path']}/etc/conda/activate.d/as-in-cuda-12.sh", "export TORCH_CUDA_ARCH_LIST='5.0;9.0'")
    assert job.uses("setup-accelerator", inputs).ok().exported["TORCH_CUDA_ARCH_LIST"] == "5.0;9.0"
    add_gpu(machine)
    assert job.uses("setup-accelerator", inputs).ok().exported["TORCH_CUDA_ARCH_LIST"] == ""


@pytest.mark.parametrize("machines_gcc", ["as it is", "99"])
def test_install_sdk_builds_extensions_that_the_machines_python_can_load(new_job, conda_forge, scratch, machines_gcc):
    part("cuda")
    job = new_job()
    job.env["PATH"] = f"{scratch}/bin:/usr/local/bin:/usr/bin:/bin"
    if machines_gcc.isdigit():
        script(scratch / "bin/g++", f"echo {machines_gcc}")
    setup(job, accelerator="cuda", install_sdk=True, sdk_version="13").ok()
    assert (job.env["CXX"] == "g++") != machines_gcc.isdigit()
    code = '#include <Python.h>\n#include <stdexcept>\n#include <vector>\n__global__ void k() {}\nextern "C" int f() {'
    write(job.workspace / "ext.cu", code + " return [](int n) noexcept { return std::vector<int>(n).at(1) + 7; }(2); }")
    job.run("nvcc -shared -Xcompiler -fPIC -I$(echo /usr/include/python3.*) ext.cu -o ext.so").ok()
    loading = "from ctypes import CDLL; CDLL('libstdc++.so.6'); print(CDLL('./ext.so').f())"
    assert job.run(f'python3 -c "{loading}"').ok().stdout == "7\n"


SYCL = """
#include <sycl/sycl.hpp>
int main() {
  sycl::queue queue{sycl::cpu_selector_v};
  int *values = sycl::malloc_shared<int>(8, queue);
  queue.parallel_for(8, [=](sycl::id<1> i) { values[i] = i * 6; }).wait();
  std::cout << values[7];
}
"""


def test_install_sdk_compiles_and_runs_sycl(job, conda_forge):
    part("oneapi")
    assert job.uses("setup-accelerator", {"accelerator": "oneapi", "install-sdk": True}).ok().outputs["sdk-version"]
    write(job.workspace / "main.cpp", SYCL)
    assert job.run("icpx -fsycl main.cpp -o main && ./main").ok().stdout == "42"


def test_an_explicit_lock_and_a_free_threaded_python(new_job, conda_forge):
    program("micromamba")
    job = new_job()
    job.uses("setup-accelerator", {"accelerator": "none", "environment": "conda", "python-version": "3.13t"}).ok()
    job.run('micromamba env export --explicit --md5 -p "$CONDA_PREFIX" > conda.lock').ok()
    job = new_job()
    job.uses("setup-accelerator", {"accelerator": "none", "environment-file": "conda.lock"}).ok()
    assert job.run("python -c 'import sys; print(sys.abiflags)'").ok().stdout == "t\n"
