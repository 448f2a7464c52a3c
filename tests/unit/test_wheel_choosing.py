import random
import re
from pathlib import Path

import pytest

from accel_actions.accelerators import ACCELERATORS
from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.state import STATE_VARIABLE, JobState
from accel_actions.wheels import local
from accel_actions.wheels.choosing.patterns import parse_patterns
from accel_actions.wheels.wheel import read_listed_name
from tests.support.choosing import choose, chooser, failure
from tests.support.fetching import PY38, python_tags, python_with
from tests.support.machine import write


def builds(*marks, version="1.0"):
    return [f"p-{version}{'+' if mark else ''}{mark}-py3-none-any.whl" for mark in marks]


EVERY_VENDOR = builds(
    *("cpu", "cu118", "cu121", "cu128", "cu130", "rocm6.1", "rocm6.2", "rocm7.0", "xpu", "tpu"),
    *("ipu.sdk320", "ipu.sdk330", "maca2.33.0", "maca3.0.0"),
)


@pytest.mark.parametrize(
    ("tag", "mark"),
    [
        *((mark, mark) for mark in ("cpu", "cu118", "cu128", "rocm6.2", "xpu", "tpu", "ipu.sdk330", "maca3.0.0")),
        *(
            ("cu126", "cu128"),
            ("cu124", "cu121"),
            ("cu120", "cu121"),
            ("cu117", "cu118"),
            ("cu129", "cu128"),
            ("cuda12.8", "cu128"),
            ("+CU130", "cu130"),
            ("rocm6.4", "rocm6.2"),
        ),
        *(("330", "ipu.sdk330"), ("sdk320", "ipu.sdk320")),
        *(("CUDA 12.9", "cu128"), ("cuda-12.1", "cu121"), ("rocm_6.1", "rocm6.1")),
    ],
)
def test_a_tag_alone_picks_its_vendors_closest_build_that_runs(tag, mark):
    names = random.Random(tag).sample(EVERY_VENDOR, len(EVERY_VENDOR))
    assert choose(names, using=chooser(tag)) == builds(mark)


@pytest.mark.parametrize("tag", ["cu102", "cu140", "sdk321", "sdk340", "rocm5.7", "maca4.0.0"])
def test_another_sdks_build_or_the_cpus_is_never_taken(tag):
    message = failure("no-wheel-fits", EVERY_VENDOR, using=chooser(tag))
    assert all(f"{name}: it is built for" in message for name in EVERY_VENDOR)
    assert "p-*+cpu-*.whl" in message


def test_setups_notes_decide_unless_a_tag_is_given():
    assert choose(EVERY_VENDOR, using=chooser(accelerator="ipu", sdk_tag="320")) == builds("ipu.sdk320")
    assert choose(EVERY_VENDOR, using=chooser("cpu", accelerator="ipu", sdk_tag="320")) == builds("cpu")


@pytest.mark.parametrize(
    ("driver", "mark"), [((13, 0), "cu130"), ((12, 4), "cu121"), ((12, 0), "cu121"), ((11, 4), "cu118")]
)
def test_without_a_toolkit_the_driver_decides(monkeypatch, driver, mark):
    monkeypatch.setattr(ACCELERATORS["cuda"].builds, "driver_sdk_version", lambda job: driver)
    assert choose(EVERY_VENDOR, using=chooser(accelerator="cuda")) == builds(mark)
    assert "(from the driver)" in failure("no-wheel-fits", builds("cu140"), using=chooser(accelerator="cuda"))


@pytest.mark.parametrize("notes", [{}, {"accelerator": "none"}, {"accelerator": "cuda"}, {"accelerator": "ipu"}])
def test_an_unknown_sdk_with_different_builds_asks_for_the_tag(monkeypatch, notes):
    monkeypatch.setattr(ACCELERATORS["cuda"].builds, "driver_sdk_version", lambda job: ())
    assert "sdk-tag" in failure("sdk-unknown", EVERY_VENDOR, using=chooser(**notes))


def test_an_unknown_sdk_takes_the_only_build_and_says_so(capsys):
    assert choose(EVERY_VENDOR, "*+cu121*") == builds("cu121")
    assert "SDK is unknown" in capsys.readouterr().err
    failure("sdk-unknown", builds("", "cu121"))


def test_a_glob_does_not_override_the_sdk_except_to_ask_for_the_cpu_build():
    failure("no-wheel-fits", EVERY_VENDOR, "*+ipu.sdk320*", chooser("330"))
    failure("no-wheel-fits", EVERY_VENDOR, "*+tpu*", chooser("330"))
    failure("no-wheel-fits", builds("cpu"), "*", chooser("maca3.0.0"))
    for wanted in ("p-*+cpu-*.whl", "p==1.0+cpu"):
        assert choose(EVERY_VENDOR, wanted, chooser("maca3.0.0")) == builds("cpu")


def test_a_wheel_with_no_mark_fits_all_but_loses_to_a_build_for_the_sdk(capsys):
    names = [*builds("", version="2.0"), *builds("cu128")]
    assert choose(names, using=chooser("cu128")) == builds("cu128")
    assert choose(names, using=chooser("cu130")) == builds("", version="2.0")
    assert "may be a CPU build" in capsys.readouterr().err
    assert choose(builds("g1a2b3c"), using=chooser("xpu")) == builds("g1a2b3c")


def test_a_mark_with_no_version_fits_any_of_that_vendors_sdks():
    assert choose(builds("ipu"), using=chooser("330")) == builds("ipu")
    failure("no-wheel-fits", builds("ipu"), using=chooser("cu128"))


def test_builds_that_differ_in_something_else_are_not_guessed_at():
    assert choose(builds("cuda11.cudnn86", "cuda12.cudnn89"), using=chooser("cu124")) == builds("cuda12.cudnn89")
    names = builds("cu12torch2.4", "cu12torch2.5")
    assert "p-*+cu12torch2.5-*.whl" in failure("several-builds", names, using=chooser("cu124"))
    assert choose(names, "*torch2.4*", chooser("cu124")) == names[:1]
    assert choose(names, using=chooser("cu12torch2.4")) == names[:1]


@pytest.mark.parametrize(
    "marks", [("dtk2404", "musa"), ("cu12_torch2.4", "cu12_torch2.5"), ("cu12abiFALSE", "cu12abiTRUE")]
)
def test_each_glob_that_a_tie_suggests_gives_that_build(tmp_path, choose_local, marks):
    names = builds(*marks)
    globs = re.findall(r"p-\S*\*\.whl", failure("several-builds", names, using=chooser("cu126")))
    files = [write(tmp_path / name) for name in names]
    assert [choose(names, glob, chooser("cu126"))[0] for glob in globs] == names
    assert [choose_local(glob)[glob][0] for glob in globs] == files


def test_a_tag_that_names_a_whole_build_gets_no_other():
    names = [*builds("cu124torch2.5"), *builds("cu124torch2.10", version="2.0")]
    assert choose(names, using=chooser("cu124torch2.5")) == names[:1]
    assert "not torch 2.1" in failure("no-wheel-fits", names, using=chooser("cu124torch2.1"))
    assert choose(builds("cu121"), using=chooser("cu124torch2.5")) == builds("cu121")


PLATFORMS = [
    "cp38-cp38-manylinux2014_x86_64",
    "cp38-cp38-manylinux_2_28_x86_64",
    "cp38-cp38-manylinux_2_34_x86_64",
    "cp38-cp38-manylinux2014_aarch64",
    "cp38-cp38-manylinux2014_i686",
    "cp38-cp38-musllinux_1_1_x86_64",
    "cp38-cp38-macosx_11_0_arm64",
    "cp38-cp38-win_amd64",
    "cp39-abi3-manylinux2014_x86_64",
    "cp313-cp313t-manylinux2014_x86_64",
]


@pytest.mark.parametrize(
    ("python", "index"),
    [
        ({}, 1),
        ({"abi": "38d"}, 1),
        ({"version": "3.13.1", "abi": "313"}, 8),
        ({"version": "3.13.1", "abi": "313t"}, 9),
    ],
)
def test_the_interpreter_its_libc_and_its_architecture_decide(python, index):
    names = [f"p-1.0-{tags}.whl" for tags in PLATFORMS]
    assert choose(names, using=chooser(python=python_tags(**python))) == [names[index]]


def test_each_candidate_says_why_it_lost():
    names = ["p-1.0-py3-none-any.whl", "p-2.0-cp39-cp39-linux_x86_64.whl", "p-2.0-py3-none-manylinux_2_34_x86_64.whl"]
    message = failure("no-wheel-fits", names, "p>=2")
    assert f"{names[0]}: it does not satisfy p>=2" in message
    assert f"{names[1]}: it is for cp39-cp39, not Python 3.8" in message
    assert f"{names[2]}: it is for manylinux_2_34_x86_64, not manylinux_2_31_x86_64" in message


def test_versions_and_build_numbers_compare_as_numbers():
    names = [f"p-{version}-py3-none-any.whl" for version in ("1.9", "1.10-9", "1.10-10", "2.0rc1")]
    assert choose(names) == [names[2]]
    assert choose(names, "p<1.10") == [names[0]]
    assert choose(names, "* p<1.10") == [names[0]]
    assert choose(names, using=chooser(prerelease=True)) == choose(names, "p>1.10") == choose(names, "*") == names[3:]


def test_a_name_means_one_project_in_any_spelling():
    names = ["jax-1.0-py3-none-any.whl", "jaxlib-1.0-py3-none-any.whl", "torch_xla-1.0-py3-none-any.whl"]
    assert choose(names, "jax Torch.XLA") == [names[0], names[2]]
    assert choose(names, "jax*.whl jax") == names[:2]


@pytest.mark.parametrize(
    ("line", "items"),
    [
        ("jax jaxlib,etils, *.whl,", ["jax", "jaxlib", "etils", "*.whl"]),
        ("jax >= 0.3, <0.5 jaxlib==0.3.*  # why", ["jax >= 0.3, <0.5", "jaxlib==0.3.*"]),
        ("jax; python_version < '3.9'", ["jax; python_version < '3.9'"]),
        ("p-1+cu12[48]-*.whl p-1+cpu-py3-none-any.whl", ["p-1+cu12[48]-*.whl", "p-1+cpu-py3-none-any.whl"]),
    ],
)
def test_a_line_is_split_as_people_type_it(line, items):
    assert [item.text for item in parse_patterns([line])] == items


@pytest.mark.parametrize(
    "line", ["", "# nothing", "jax>=", "jax[cuda, tpu]", "dist/*.whl", "p @ file:///p.whl", "-r x"]
)
def test_an_item_that_cannot_be_fetched_is_bad_input(line):
    with pytest.raises(BadInput, match="Input wheels"):
        parse_patterns([line])


def test_markers_go_by_the_jobs_python():
    (item,) = parse_patterns(["jax; python_version < '3.9'"])
    assert item.applies(PY38.markers)
    assert not item.applies(python_tags("3.12.1", "312").markers)


def test_no_asset_name_gives_a_file_outside_the_folder():
    generator, read = random.Random(6), 0
    for _ in range(3000):
        name = "p-1.0+cu12-py3-none-any.whl"
        position = generator.randrange(len(name))
        name = name[:position] + generator.choice(["/", "../", "\\", "\n", "\0", " ", ".", "a", "é"]) + name[position:]
        if wheel := read_listed_name(name):
            read += 1
            assert Path("/folder", wheel.file_name).parent == Path("/folder")
            assert wheel.file_name.isascii() and wheel.file_name.isprintable()
    assert read > 100


@pytest.fixture
def choose_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "tags_of", lambda python: PY38)
    job = Job({STATE_VARIABLE: JobState("cuda", sdk_tag="cu126").text()})
    return lambda *patterns: local.choose_local(patterns, job, python_with(), Reporter())


def test_local_patterns_give_one_file_a_project(tmp_path, choose_local):
    files = [write(tmp_path / "dist" / name) for name in [*builds("cu121", "cu130", "cpu"), "q-1-py3-none-any.whl"]]
    write(tmp_path / "dist/p-1.0.tar.gz")
    newer = write(tmp_path / "other/q-2-py3-none-any.whl")
    assert choose_local("dist/*", "dist/p*.whl") == {"dist/*": [files[0], files[3]], "dist/p*.whl": [files[0]]}
    assert choose_local("dist/q*.whl", "other/*.whl") == {"dist/q*.whl": [newer], "other/*.whl": [newer]}
    in_brackets = write(tmp_path / "build [1]/q-3-py3-none-any.whl")
    assert choose_local(str(in_brackets)) == {str(in_brackets): [in_brackets]}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("p-1+cpu-py3-none-any.whl", "no-wheel-fits"), ("p.tar.gz", "wheel-not-found"), ("p.whl", "wheel-misnamed")],
)
def test_local_patterns_fail_like_a_release(tmp_path, choose_local, name, cause):
    write(tmp_path / "cpu" / name)
    with pytest.raises(Failure, match=cause):
        choose_local("cpu/*.whl")


@pytest.mark.parametrize(
    "names",
    [
        builds("cu121torch2.4", "cu124torch2.5"),
        builds("pt24cu121", "pt25cu124"),
    ],
)
def test_the_newest_build_does_not_win_where_builds_need_different_things(names):
    assert all(name in failure("several-builds", names, using=chooser("cu128")) for name in names)


def test_a_cpu_mark_joined_to_another_is_still_a_cpu_build():
    failure("no-wheel-fits", builds("pt24cpu"), using=chooser("cu128"))


@pytest.mark.parametrize("mark", ["musa", "dtk2404", "rocm6.2", "hpu.1.21.2", "vulkan"])
@pytest.mark.parametrize("tag", ["cu128", "cpu"])
def test_another_vendors_or_an_unknown_mark_never_beats_a_plain_wheel(mark, tag):
    assert choose([*builds(mark), *builds(mark, version="2.0"), *builds("")], using=chooser(tag)) == builds("")


@pytest.mark.parametrize("mark", ["g1a2b3c4", "git1a2b3c.d20250101", "20250101", "4e1c9fa.dirty"])
def test_a_commit_or_a_date_is_no_mark(mark):
    assert choose([*builds(""), *builds(mark, version="2.0")], using=chooser("cu128")) == builds(mark, version="2.0")


def test_a_build_that_adds_to_a_mark_is_taken_only_when_asked_for():
    names = builds("cu128.debug", "cu128")
    assert choose(names, using=chooser("cu128")) == names[1:]
    assert choose(names, using=chooser("cu128.debug")) == choose(names, "*debug*", chooser("cu128")) == names[:1]


@pytest.mark.parametrize("spell", [str, str.upper, lambda name: name.replace("+", "%2B")])
def test_a_wheel_named_in_full_is_taken(capsys, spell):
    (name,) = builds("cu130")
    assert choose(EVERY_VENDOR, spell(name[:-4]) + ".whl", chooser("cu128")) == [name]
    assert "named in full, but it is built for cuda 13.0" in capsys.readouterr().err


def test_of_several_full_names_the_one_that_fits_is_taken():
    assert choose(EVERY_VENDOR, " ".join(builds("cu130", "cu128")), chooser("cu128")) == builds("cu128")


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (builds("cu128"), "it is built for cuda 12.8, and it is the only wheel"),
        (builds("cu128", "cpu"), "no other of the 2 wheels fits"),
        (builds("cu128", "cu126"), "+cu126-py3-none-any.whl, is for a less close SDK"),
        (builds("cu128", ""), "is not built for this job"),
        ([*builds(""), *builds("", version="0.9")], "is older"),
    ],
)
def test_the_log_says_why_the_winner_won(capsys, names, reason):
    choose(names, using=chooser("cu128"))
    log = capsys.readouterr().err
    assert log.startswith(f"Chose {names[0]}: ") and reason in log


@pytest.mark.parametrize(
    ("tag", "versions"),
    [
        ("cu117", "paddlepaddle_gpu 2.6.0.post117 2.6.1.post120 2.6.0.post118"),
        ("cu128", "p 2.2+cu128torch2.8.0.post3 2.2+cu128torch2.8.0 2.2+cu128torch2.8.0.post2"),
        ("cpu", "torch 2.3.1+cpu 2.3.1+cpu.cxx11.abi"),
        ("cu124", "p 0.3+cu124 0.3+cu124avx 0.3+cu124avx2"),
        ("rocm7.10", "torch 2.9.0+rocm7.10.0a20251016 2.9.0+rocm7.10.0a20251015"),
        ("tpu", "p 2.8.0 2.6.0+cxx11 2.6.0"),
    ],
)
def test_the_first_is_what_a_person_would_choose(tag, versions):
    project, *versions = versions.split()
    names = [f"{project}-{version}-py3-none-any.whl" for version in versions]
    assert choose(names, project, chooser(tag)) == choose(names[::-1], project, chooser(tag)) == names[:1]
