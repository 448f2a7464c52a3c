"""uv must choose what pip would, from where pip would."""

import ssl
import tarfile

import pytest
import trustme

from tests.support.machine import write
from tests.support.packages import project, serving, wheel
from tests.support.setting_up import frozen, new_venv, setup, version

pytestmark = pytest.mark.usefixtures("uv_in_cache")


@pytest.fixture
def indexes(scratch):
    wheel(scratch / "private/alpha", "alpha", "1.0")
    wheel(scratch / "other/alpha", "alpha", "2.0")
    with serving(scratch / "private", "ci:s3cret-word") as private, serving(scratch / "other") as other:
        yield {"private": private, "other": other}


CHOICES = {
    "pip.conf": ({"conf": "[global]\nindex-url = {private}"}, "1.0"),
    "the best of all indexes": ({"conf": "[global]\nindex-url={other}\n[install]\nextra-index-url={private}"}, "2.0"),
    "a variable beats pip.conf": ({"conf": "[global]\nindex-url = {other}", "PIP_INDEX_URL": "{private}"}, "1.0"),
    "a file beats a variable": ({"PIP_INDEX_URL": "{other}", "file": "-i {private}"}, "1.0"),
    "a file drops extra indexes": ({"PIP_EXTRA_INDEX_URL": "{other}", "file": "-i {private}"}, "1.0"),
    "a file adds an index": ({"PIP_INDEX_URL": "{private}", "file": "--extra-index-url {other}"}, "2.0"),
    "constraints": ({"PIP_INDEX_URL": "{other}", "PIP_EXTRA_INDEX_URL": "{private}", "PIP_CONSTRAINT": "c.txt"}, "1.0"),
    "a missing folder of links": ({"PIP_INDEX_URL": "{private}", "PIP_FIND_LINKS": "/nowhere"}, "1.0"),
}


@pytest.mark.parametrize("case", CHOICES)
def test_uv_chooses_what_pip_would(job, indexes, case):
    settings, expected = CHOICES[case]
    settings = {name: value.format(**indexes) for name, value in settings.items()}
    write(job.home / ".config/pip/pip.conf", settings.pop("conf", ""))
    write(job.workspace / "needs.txt", settings.pop("file", "") + "\nalpha")
    write(job.workspace / "c.txt", "alpha<2")
    write(job.workspace / "pyproject.toml", "[tool.uv]\nno-index = true\n[tool.uv.pip]\nno-index = true")
    job.env = {**{name: value for name, value in job.env.items() if "INDEX" not in name}, **settings}
    step = setup(job, requirements="needs.txt").ok()
    assert "with uv" in step.log
    assert version(job, "alpha") == expected
    assert f"alpha-{expected}" in job.run("pip install --dry-run --ignore-installed -r needs.txt").ok().stdout


@pytest.mark.parametrize("arguments", ["", "--prefer-binary"])
def test_uv_variables_beat_pips_and_passwords_stay_out_of_the_log(job, indexes, arguments):
    env = {"PIP_INDEX_URL": indexes["other"], "UV_DEFAULT_INDEX": indexes["private"]}
    failure = setup(job, "alpha==3", env, install_args=arguments).failed("install-failed")
    step = setup(job, "alpha", env, install_args=arguments).ok()
    assert version(job, "alpha") == "1.0"
    assert ("with pip" in step.log) == bool(arguments)
    shown = (step.log + failure.log + failure.summary).replace("::add-mask::s3cret-word", "")
    assert "s3cret" not in shown


def test_pips_certificate_is_trusted(job, scratch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(scratch / "ca.pem")
    wheel(scratch / "index/alpha", "alpha")
    with serving(scratch / "index", tls=context) as url:
        setup(job, "alpha", {"PIP_RETRIES": "0"}, install_args=f"--index-url {url}").failed("install-failed")
        assert "with uv" in setup(job, "alpha", {"PIP_CERT": scratch / "ca.pem"}, install_args=f"-i {url}").ok().log


@pytest.fixture
def links(job, scratch):
    """The job's only source of packages. Its folder has a comma, at which uv would split a list."""
    wheel(scratch / "a,b", "torch", "3.0")
    wheel(scratch / "a,b", "library", requires=["torch"])
    job.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(scratch / "a,b"))
    return scratch / "a,b"


@pytest.mark.parametrize("inputs", [{"packages": "-U library"}, {"requirements": "needs.txt", "install_args": "-U"}])
def test_upgrading_a_library_leaves_the_vendors_framework(job, scratch, links, inputs):
    new_venv(scratch / "image")
    setup(job, f"library {wheel(scratch, 'torch', '2.0a0+vendor')}", environment=scratch / "image").ok()
    wheel(links, "library", "2.0", requires=["torch"])
    write(job.workspace / "needs.txt", "-c limits.txt\nlibrary>=1")
    write(job.workspace / "limits.txt", "torch<9")
    assert "with uv" in setup(job, **inputs).ok().log
    assert (version(job, "library"), version(job, "torch")) == ("2.0", "2.0a0+vendor")


def test_a_framework_outside_site_packages_stays_in_use(job, scratch, links):
    write(new_venv(scratch / "image") / "vendor.pth", str(scratch / "vendor"))
    write(scratch / "vendor/torch-1.5.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 1.5\n")
    setup(job, "library", environment=scratch / "image").ok()
    assert frozen(job) == ["library==1.0", "torch==1.5"]
    assert "with uv" in setup(job, wheel(scratch, "unrelated")).ok().log


def test_a_release_for_older_pythons_is_passed_over(job, links):
    wheel(links, "capped", "1.0")
    wheel(links, "capped", "2.0", requires=["torch"], python=">=3,<3.7")
    for _ in range(2):
        job.env.pop("ACCEL_ACTIONS_STATE", None)
        setup(job, "capped").ok()
        assert frozen(job) == ["capped==1.0"]


def test_a_missing_folder_of_links_in_a_file(job, links):
    write(job.workspace / "needs.txt", "-f /nowhere\ntorch")
    setup(job, requirements="needs.txt").ok()
    assert frozen(job) == ["torch==3.0"]


@pytest.mark.parametrize("line", [".", "mine @ file://{workspace} ; os_name == 'posix'"])
def test_a_checkout_that_a_file_names_is_built_anew(job, scratch, links, line):
    new_venv(scratch / "image")
    project(job.workspace, "mine")
    write(job.workspace / "needs.txt", line.format(workspace=job.workspace))
    for text in ("first", "second"):
        write(job.workspace / "mine.py", f"VERSION = {text!r}")
        setup(job, requirements="needs.txt", environment=scratch / "image").ok()
        assert job.run("cd /; python -c 'import mine; print(mine.VERSION)'").stdout == f"{text}\n"


@pytest.mark.parametrize("kept", [True, False])
def test_a_new_release_is_seen_at_once_and_an_old_one_is_not_built_again(new_job, scratch, kept):
    count = f"print(file=open('{scratch}/builds', 'a'))"
    (scratch / "index/slow").mkdir(parents=True)
    with tarfile.open(scratch / "index/slow/slow-1.0.tar.gz", "w:gz") as archive:
        archive.add(project(scratch / "slow", "slow", on_build=count), "slow-1.0")
    with serving(scratch / "index") as url:
        for release in ("1.0", "2.0"):
            wheel(scratch / "index/alpha", "alpha", release)
            new_venv(scratch / release)
            job = new_job()
            setup(job, "alpha slow", {"PIP_INDEX_URL": url}, environment="venv" if kept else scratch / release).ok()
            assert version(job, "alpha") == release
    assert (scratch / "builds").read_text() == "\n"
