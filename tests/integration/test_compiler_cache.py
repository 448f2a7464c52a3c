"""The compiler cache never gives what the compiler would not."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support.building import ARCHITECTURES, build, outcomes, with_caches, write_files
from tests.support.machine import script, write
from tests.support.parts import part
from tests.support.processes import wait_until
from tests.support.setting_up import setup

HIT, MISS, UNCACHEABLE = {"h": 1}, {"m": 1}, {"u": 1}
PRINT = '#include <stdio.h>\n%s\nint main() { printf("%%s", VALUE); }\n'
RUN = "cc %s -c main.c -o main.o && cc main.o && ./a.out"


@pytest.fixture
def new_pod(new_job, scratch):
    return lambda name: with_caches(new_job(name, scratch / "cache"))


@pytest.fixture
def pod(new_pod):
    return new_pod("pod")


def value(text):
    return f'#define VALUE "{text}"\n'


KERNEL = """
#include "shared.h"
#ifndef __CUDA_ARCH__
const char *host = "host-one";
#elif __CUDA_ARCH__ == 900
#include "only_90.h"
#endif
__global__ void kernel(const char **out) {
#if __CUDA_ARCH__ == 900
    out[0] = "second-one", out[1] = ONLY;
#endif
}
#ifdef FLAG
const char *flag = "flag-set";
#endif
"""


def test_cuda_is_never_stale(pod, scratch):
    files = {
        "a.cu": KERNEL,
        "shared.h": 'const char *header = "header-one";',
        "only_90.h": '#define ONLY "only-one"',
    }
    write_files(pod.workspace, files)
    toolkit = scratch / "toolkit"
    subprocess.run(["cp", "-a", "--symbolic-link", part("cuda"), toolkit], check=True)
    for name in ("nvcc", "ptxas"):
        (toolkit / "bin" / name).unlink()
        shutil.copy(part("cuda") / "bin" / name, toolkit / "bin")

    def compiled(outcome, **env):
        command = f"ccache {toolkit}/bin/nvcc {ARCHITECTURES} --threads 2 --no-compress -Xptxas -v -c a.cu"
        assert build(pod, command, env)[1] == outcome
        return (pod.workspace / "a.o").read_bytes()

    assert compiled(MISS) == compiled(HIT)
    for name, word in [("a.cu", "host"), ("a.cu", "second"), ("shared.h", "header"), ("only_90.h", "only")]:
        write(pod.workspace / name, (pod.workspace / name).read_text().replace(f"{word}-one", f"{word}-two"))
        assert f"{word}-two".encode() in compiled(MISS)
    assert b"flag-set" in compiled(MISS, NVCC_APPEND_FLAGS="-DFLAG")
    assert b"flag-set" not in compiled(HIT)

    # Another toolkit, with the same nvcc at the same path.
    ptxas, times = toolkit / "bin/ptxas", (toolkit / "bin/ptxas").stat()
    with ptxas.open("ab") as program:
        program.write(b"another")
    os.utime(ptxas, ns=(times.st_atime_ns, times.st_mtime_ns))
    compiled(MISS)


def test_sycl_sees_a_header_that_only_the_device_reads(job):
    job.env["PATH"] += f":{part('oneapi')}/bin"
    pod = with_caches(job, **{"cache-dir": job.home})
    pod.run('test -e "$(dirname "$(command -v icpx)")/../include/sycl"').ok()
    source = '#ifdef __SYCL_DEVICE_ONLY__\n#include "device.h"\n#endif\nint host() { return 1; }'
    write_files(pod.workspace, {"a.cpp": source, "device.h": "int one();"})
    command = "icpx -fsycl -fsycl-targets=spir64 -c -x c++ a.cpp"
    assert [build(pod, command)[1] for _ in range(2)] == [MISS, HIT]
    write(pod.workspace / "device.h", "#error edited")
    assert "edited" in pod.run(command).stderr


@pytest.mark.parametrize("compiler", ["lib/llvm-15/bin/clang++ -x hip", "bin/hipcc"])
def test_hip_sees_its_device_headers_and_libraries(pod, compiler):
    rocm = part("hip") / "usr"
    libraries = shutil.copytree(next(rocm.glob("lib/*/amdgcn/bitcode")), pod.home / "bitcode")
    pod.env.update(
        LD_LIBRARY_PATH=f"{rocm}/lib/llvm-15/lib",
        PERL5LIB=f"{rocm}/share/perl5",
        HIP_CLANG_PATH=f"{rocm}/lib/llvm-15/bin",
        HIP_PLATFORM="amd",
    )
    write_files(pod.workspace, {"a.hip": '#ifdef __gfx90a__\n#include "device.h"\n#endif', "device.h": ""})
    options = f"--offload-arch=gfx90a --offload-arch=gfx908 --rocm-path={rocm} --rocm-device-lib-path={libraries}"
    command = f"ccache {rocm}/{compiler} {options} -c a.hip -o a.o"
    assert [build(pod, command)[1] for _ in range(2)] == [MISS, HIT]
    shutil.copy(libraries / "oclc_daz_opt_on.bc", libraries / "oclc_daz_opt_off.bc")
    assert build(pod, command)[1] == MISS
    write(pod.workspace / "device.h", "#error edited")
    assert "edited" in pod.run(command).stderr


def test_the_oldest_ccache_that_is_taken(new_job, scratch):
    debian = part("oldest-ccache") / "usr"
    for event, text, outcome in [
        ("push", "a", MISS),
        ("push", "b", MISS),
        ("push", "a", HIT),
        ("pull_request", "b", HIT),
    ]:
        job = new_job("pod", scratch / "cache")
        job.env.update(PATH=f"{debian}/bin:{job.env['PATH']}", LD_LIBRARY_PATH=str(next(debian.glob("lib/*-gnu"))))
        job.env["GITHUB_EVENT_NAME"] = event
        setup(job, caches="compiler").ok()
        write_files(job.workspace, {"main.c": PRINT % '#include "a.h"', "a.h": value(text)})
        assert build(job, RUN % "") == (text, outcome)
    assert "version 4.7" in job.run("ccache --version").stdout


@pytest.mark.parametrize(
    ("flags", "include", "old", "new"),
    [
        ("-MMD -isystem system", "<a.h>", "system/a.h", "system/a.h"),
        ("-Ifirst -Isecond", "<lib/a.h>", "second/lib/a.h", "first/lib/a.h"),
        ("-I$PWD/first -I$PWD/second", "<a.h>", "second/a.h", "first/a.h"),
        ("-Isecond", '"a.h"', "second/a.h", "a.h"),
        ("@flags", "<a.h>", "second/a.h", "first/a.h"),
        ('-I"odd #$ name"', "<a.h>", "odd #$ name/a.h", "odd #$ name/a.h"),
    ],
)
def test_an_edited_header_or_a_new_one_that_hides_it(pod, flags, include, old, new):
    files = {"main.c": PRINT % f"#include {include}", old: value("old"), "flags": "-Ifirst -Isecond"}
    write_files(pod.workspace, files)
    assert [build(pod, RUN % flags) for _ in range(2)] == [("old", MISS), ("old", HIT)]
    write(pod.workspace / new, value("new"))
    assert [build(pod, RUN % flags) for _ in range(2)] == [("new", MISS), ("new", HIT)]


def test_a_header_that_was_only_probed_for(pod):
    probe = f"#if __has_include( \\\n<lib/extra.h>)\n{value('with')}#else\n{value('without')}#endif"
    write_files(pod.workspace, {"main.c": PRINT % probe, "include/other.h": ""})
    assert build(pod, RUN % "-Iinclude") == ("without", MISS)
    write(pod.workspace / "include/unrelated.h")
    assert build(pod, RUN % "-Iinclude") == ("without", HIT)
    write(pod.workspace / "include/lib/extra.h")
    assert build(pod, RUN % "-Iinclude") == ("with", MISS)


def test_variables_and_wrapper_scripts_count(pod):
    write_files(pod.workspace, {"main.c": PRINT % "#include <a.h>", "one/a.h": value("1"), "two/a.h": value("2")})
    assert [build(pod, RUN % "", {"CPATH": name})[0] for name in ("one", "two")] == ["1", "2"]
    script(pod.workspace / "mycc", 'exec cc -I"$MY_HEADERS" "$@"')
    assert [build(pod, "ccache ./my" + RUN % "", {"MY_HEADERS": name})[0] for name in ("one", "two")] == ["1", "2"]


def test_a_folder_of_an_include_variable_may_move(new_pod):
    results = []
    for name, text in [("a", "same"), ("b", "same"), ("c", "other")]:
        pod = new_pod(name)
        write(pod.workspace / "main.c", PRINT % "#include <a.h>")
        results.append(build(pod, RUN % "", {"C_INCLUDE_PATH": write(pod.home / "env/a.h", value(text)).parent}))
    assert results == [("same", MISS), ("same", HIT), ("other", MISS)]


def test_another_folder_is_checked_though_the_first_still_exists(new_pod):
    results = []
    for name, text in [("a", "same"), ("b", "same"), ("c", "other")]:
        pod = new_pod(name)
        write(pod.workspace / "main.c", PRINT % "#include <a.h>")
        write_files(pod.home / "env", {"include/a.h": '#include "../deep/b.h"', "deep/b.h": value(text)})
        results.append(build(pod, RUN % "-I$HOME/env/include"))
        results.append(build(pod, RUN % "-isystem $HOME/env/include")[0])  # gcc reports env/deep/b.h
    assert results == [("same", MISS), "same", ("same", HIT), "same", ("other", MISS), "other"]


@pytest.mark.parametrize(
    ("code", "second"),
    [
        ("#define AT __LINE__\n#define VALUE __FILE__", MISS),
        ('#define SAY __FILE__, __LINE__\n#define VALUE ""', HIT),
        ('const char *const __pyx_cfilenm = __FILE__;\n#define TRACE f((__LINE__), (__FILE__))\n#define VALUE ""', HIT),
    ],
)
def test_a_file_that_uses_its_path_gets_its_own(new_pod, code, second):
    for name, outcome in [("a", MISS), ("b", second), ("a", HIT)]:
        pod = new_pod(name)
        source = write(pod.workspace / "main.c", PRINT % code)
        printed = build(pod, f"cc -c {source} && cc main.o && ./a.out")
        assert printed == (str(source) if second == MISS else "", outcome)


def test_what_cannot_be_cached_is_compiled(pod):
    embed = 'asm(".data\\nblob: .incbin \\"blob\\"\\n.byte 0\\n.text"); extern char blob[];\n#define VALUE blob'
    write(pod.workspace / "main.c", PRINT % embed)
    for text in ("one", "two"):
        write(pod.workspace / "blob", text)
        assert build(pod, RUN % "") == (text, UNCACHEABLE)
    write(pod.workspace / "main.c", PRINT % value("x"))
    for _ in range(2):
        assert build(pod, "cc --coverage -c main.c && rm main.gcno") == ("", UNCACHEABLE)
    write(pod.workspace / "main.c", PRINT % "#define VALUE __TIME__")
    assert "h" not in build(pod, "cc -c main.c; cc -c main.c")[1]


NVCC = "ccache nvcc -ccbin $PWD/mpicxx -Xcompiler @flags -c main.cu -o main.o && c++ main.o -lcudart_static && ./a.out"
PCH = "cc -include v.h -x c-header %s -c p.h -o p.h.gch && "


@pytest.mark.parametrize(
    ("code", "command", "file", "text"),
    [
        ("#include <a.h>", RUN % "@flags", "flags", "-I%s"),
        ("", RUN % "-Wp,@flags", "flags", "-include %s/a.h"),
        ("", NVCC, "flags", "-include %s/a.h"),
        ("", "export MPI_FLAGS=$(cat mpi); " + NVCC, "mpi", "-include %s/a.h"),
        ("", "export V=$(cat v); " + NVCC.replace("@flags", "'$V'"), "v", "-include %s/a.h"),
        ("", PCH % "" + RUN % "-include p.h", "v.h", value("%s")),
        ("", PCH % "-MD" + RUN % "-include p.h", "v.h", value("%s")),
    ],
)
def test_what_reaches_the_compiler_by_a_side_door(pod, code, command, file, text):
    pod.env.update(PATH=f"{pod.env['PATH']}:{part('cuda')}/bin", LIBRARY_PATH=f"{part('cuda')}/lib")
    files = dict.fromkeys(("main.c", "main.cu"), PRINT % code)
    write_files(pod.workspace, {**files, "flags": "", "p.h": "", "old/a.h": value("old"), "new/a.h": value("new")})
    script(pod.workspace / "mpicxx", 'exec /usr/bin/g++ $MPI_FLAGS "$@"')
    for word in ("old", "new"):
        write(pod.workspace / file, text % word)
        assert build(pod, command)[0] == word


def test_macros_on_the_command_line_and_like_files_outside_the_workspace(pod):
    write_files(pod.home, {f"{name}/a.c": PRINT % "" for name in "xy"})
    for name in "xy":
        assert build(pod, f"cc -DVALUE=__FILE__ -c ~/{name}/a.c; cc a.o; ./a.out")[0].endswith(f"/{name}/a.c")
    assert build(pod, "cc -DVALUE=__DATE__ -c ~/x/a.c")[1] == UNCACHEABLE
    write_files(pod.home, {f"{name}/k.cu": "" for name in "xy"})
    nvcc = f"ccache {part('cuda')}/bin/nvcc"
    assert build(pod, f"{nvcc} -rdc=true -c ~/x/k.cu; {nvcc} -rdc=true -c ~/y/k.cu -MD -MF=k.dep; ls k.dep")[1] == {
        "m": 2
    }
    assert build(pod, f"{nvcc} -Xcompiler --coverage -c ~/x/k.cu")[1] == UNCACHEABLE
    assert build(pod, f"{nvcc} --threads 2 -keep -c ~/x/k.cu")[1] == UNCACHEABLE


@pytest.mark.parametrize(
    "make",
    ["ln -s $(command -v ccache) b/cc", "ln -s $(command -v cc) b/cc", 'echo "$(command -v cc) \\"\\$@\\"" >b/cc'],
)
def test_a_link_or_script_in_front_of_the_shims(pod, make):
    write(pod.workspace / "main.c", PRINT % value("x"))
    assert build(pod, f"mkdir b; {make}; chmod +x b/cc; PATH=$PWD/b:$PATH timeout 20 sh -c '{RUN % ''}'") == ("x", MISS)


def test_make_goes_on_when_an_environments_headers_have_moved(pod):
    rules = "a.o: a.c\n\tcc -MMD -isystem $(E) -c a.c\n-include a.d"
    write_files(pod.workspace, {"Makefile": rules, "a.c": "#include <f.h>", "one/f.h": ""})
    pod.run("make E=one; mv one two; make E=two").ok()


def test_messages_failures_and_depfiles_are_the_compilers(pod):
    write_files(pod.workspace, {"main.c": '#include "a b.h"\n#warning hello', "a b.h": "", "bad.c": "#error no"})
    command = "cc -nostdinc -MD -MP -MT target -MF deps -c main.c -o main.o; cat deps; rm deps"
    plain = pod.run(command, {"CCACHE_DISABLE": "1"}).ok()
    for outcome in (MISS, HIT):
        step = pod.run(command).ok()
        assert (step.stdout.replace("\\\n", "").split(), step.stderr) == (plain.stdout.split(), plain.stderr)
        assert outcomes(pod) == outcome
    failed = pod.run("cc -c bad.c")
    assert failed.status == 1 and failed.stderr.count("error: #error no") == 1
    assert pod.run("ccache no-such-cc -c main.c").status == 127


def test_a_file_edited_during_its_compile_is_not_stored(pod):
    write(pod.workspace / "main.c", PRINT % value("old"))
    script(pod.workspace / "mycc", 'cc "$@"; case $* in *-MD*) sed -i s/old/new/ main.c ;; esac')
    assert [build(pod, "ccache ./my" + RUN % "") for _ in range(2)] == [("old", UNCACHEABLE), ("new", UNCACHEABLE)]


def test_jobs_at_once_a_kill_and_a_damaged_cache(new_pod, scratch):
    pods = [new_pod(name) for name in "abc"]
    files = {f"f{n}.c": f"int f{n}() {{ return {n}; }}" for n in range(6)}
    files["main.c"] = PRINT % "int f5();\n#define VALUE f5() == 5 ? R : 0"
    everything = "for f in *.c; do cc -DR='\"right\"' -c $f; done; cc *.o && ./a.out"
    for pod in pods:
        write_files(pod.workspace, files)
    scripts = ["while :; do for f in f?.c; do cc -c $f; done; done", everything, everything]
    running = [pod.start(["setsid", "sh", "-ec", script]) for pod, script in zip(pods, scripts)]
    wait_until((pods[0].workspace / "f1.o").exists)
    os.killpg(running[0].process.pid, signal.SIGKILL)
    assert [step.finish().stdout for step in running] == ["", "right", "right"]
    outcomes(pods[0])
    assert build(pods[0], everything) == ("right", {"h": 7})
    for entry in scratch.glob("cache/*/builds/*/ccache/?/?/*"):
        os.truncate(entry, entry.stat().st_size // 2)
    assert build(pods[0], everything) == ("right", {"m": 7})


def test_a_pull_request_reads_the_main_branchs_objects_and_leaves_them_alone(new_job, scratch):
    def compiled(event, text, repository="org/project"):
        job = new_job("pod", scratch / "cache")
        job.env.update(GITHUB_EVENT_NAME=event, GITHUB_REPOSITORY=repository)
        write(with_caches(job).workspace / "main.c", PRINT % value(text))
        return build(job, RUN % "")[1]

    assert compiled("push", "main") == MISS
    (store,) = scratch.glob("cache/*/builds/*/ccache")
    before = {file: file.read_bytes() for file in store.rglob("*") if file.is_file()}
    assert [compiled("pull_request", text) for text in ("main", "fork", "fork")] == [HIT, MISS, HIT]
    assert {file: file.read_bytes() for file in store.rglob("*") if file.is_file()} == before
    assert [compiled("push", "fork"), compiled("push", "main", "org/other")] == [MISS, MISS]
