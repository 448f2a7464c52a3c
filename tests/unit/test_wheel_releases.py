import random
import time

import pytest

from tests.support.fetching import NAME, TOKEN, Fetching
from tests.support.github import answer, hang_up
from tests.support.release_wheels import make_wheel


@pytest.fixture
def fetching(tmp_path, monkeypatch):
    fetching = Fetching(tmp_path, monkeypatch)
    with fetching.server(prefix="/api/v3"):
        yield fetching


def test_latest_is_what_the_publisher_chose(fetching, github):
    chosen = github.release("v1", [fetching.wheel()])
    github.release("v2", [fetching.wheel()])
    github.latest = chosen
    assert fetching.run().tag == fetching.run(tag="Latest").tag == "v1"


@pytest.mark.parametrize("tag", ["123", "a/b", "v1.0+cu12", "a#b%20c", "été"])
def test_an_exact_tag_is_opaque(fetching, github, tag):
    github.release(tag, [fetching.wheel()], prerelease=True)
    github.release("other")
    assert fetching.run(tag=tag).tag == tag
    assert len(github.requests_to("api")) == 1
    assert fetching.run(tag=f"refs/tags/{tag}").tag == tag


def test_a_draft_is_found_by_its_exact_tag_only(fetching, github):
    github.release("v1", [fetching.wheel()])
    github.release("v2", [fetching.wheel()], draft=True, published_at=None)
    assert [fetching.run(tag=tag, prerelease=True).tag for tag in ("v2", "v*", "latest")] == ["v2", "v1", "v1"]


def test_a_glob_takes_the_newest_match_from_any_page_in_any_order(fetching, github):
    for tag in ("p-v1", "p-v2"):
        github.release(tag, [fetching.wheel()])
    github.release("p-v3rc1", [fetching.wheel()], prerelease=True)
    for number in range(250):
        github.release(f"other-v{number}", [fetching.wheel("other-1-py3-none-any.whl")])
    random.Random(1).shuffle(github.releases)
    message = fetching.fails("wheel-not-found")
    assert "other-v249" in message and "other-1-py3-none-any.whl" in message and "glob" in message
    assert fetching.run(tag="p-v*").tag == "p-v2"
    assert fetching.run(tag="p-v*", prerelease=True).tag == "p-v3rc1"


def test_only_prereleases_says_how_to_admit_them(fetching, github):
    github.release("v1rc1", [fetching.wheel()], prerelease=True)
    message = fetching.fails("release-not-found", input_prefix="wheels-")
    assert "v1rc1 (prerelease)" in message and "wheels-prerelease to true" in message
    assert fetching.run(prerelease=True).tag == "v1rc1"


def test_an_empty_latest_release_does_not_fall_back(fetching, github):
    fetching.publish()
    github.release("v2")
    assert "It has no files" in fetching.fails("wheel-not-found")


def test_a_wheel_is_found_among_many_assets(fetching, github):
    release, other = github.release("v1"), fetching.wheel("q-1-py3-none-any.whl")
    for number in range(250):
        github.upload(release, other, name=f"q-{number}-py3-none-any.whl")
    fetching.gets(github.upload(release, fetching.wheel()))
    assert github.downloaded() == {NAME}


def test_an_unfinished_upload_is_skipped(fetching, github):
    finished = fetching.publish()
    github.upload(github.latest, fetching.wheel("p-2.0-py3-none-any.whl"), state="starter", size=0)
    assert "upload is not finished" in fetching.fails("wheel-not-found", wheels="p-2*")
    fetching.gets(finished)
    assert "p-2.0-py3-none-any.whl is passed over" in fetching.log


def test_an_asset_with_no_valid_wheel_name_is_pointed_out(fetching):
    fetching.publish(name="p-nightly-py3-none-any.whl")
    assert "any.whl (not a valid wheel name" in fetching.fails("wheel-not-found")


def test_repository_release_and_wheel_are_told_apart(fetching):
    fetching.publish()
    message = fetching.fails("repository-not-found", token="")
    assert "no access" in message and "No token was sent" in message
    assert "A token was sent" in fetching.fails("repository-not-found", repository="org/other")
    assert "Bad credentials" in fetching.fails("access-denied", token="expired")
    assert "v1" in fetching.fails("release-not-found", tag="v9")
    assert NAME in fetching.fails("wheel-not-found", wheels="p q")


def test_a_renamed_repository_keeps_the_token(fetching, github):
    asset = fetching.publish()
    github.faults["api"] = [answer(301, Location="/api/v3/repositories/1/releases/latest")]
    fetching.gets(asset, repository="org/old-name")


def test_the_token_is_kept_from_links_to_another_origin_and_netrc_is_ignored(fetching, github, monkeypatch):
    netrc = fetching.folder / "netrc"
    netrc.write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(netrc))
    asset = fetching.publish()
    fetching.gets(asset)
    asset.fields.update(url=f"{github.storage_url}/blob/{asset.fields['id']}", digest=None)
    fetching.fails("download-failed")
    assert {request.headers["Authorization"] for request in github.requests_to("api")} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize("where", ["api", "asset"])
@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry_After": 7}, 7),
        (403, {"Retry_After": 7, "X_RateLimit_Remaining": 0, "X_RateLimit_Reset": 4_000_000_000}, 7),
        (403, {"body": "You have exceeded a secondary rate limit"}, 60),
        (429, {}, 60),
    ],
)
def test_a_rate_limit_is_waited_for(fetching, github, where, status, headers, seconds):
    asset = fetching.publish()
    github.faults[where] = [answer(status, **headers)]
    fetching.gets(asset)
    (pause,) = fetching.pauses
    assert seconds < pause <= seconds * 1.25


def test_a_spent_allowance_is_waited_for_only_within_the_budget(fetching, github):
    asset = fetching.publish()
    github.faults["api"] = [answer(403, X_RateLimit_Remaining=0, X_RateLimit_Reset=int(time.time()) + 3000)]
    assert "set token" in fetching.fails("rate-limited", token="")
    assert not fetching.pauses
    github.faults["api"] = [answer(403, X_RateLimit_Remaining=0, X_RateLimit_Reset=int(time.time()) + 100)]
    fetching.gets(asset)
    assert 60 < fetching.pauses[0] <= 105


@pytest.mark.parametrize("wait", [0, 90, "soon"])
def test_a_rate_limit_that_never_ends_is_given_up_on(fetching, github, wait):
    github.faults["api"] = [answer(429, Retry_After=wait)] * 20
    fetching.fails("rate-limited")
    assert len(github.seen) <= 5 and sum(fetching.pauses) < 220


def test_a_plain_403_fails_at_once_and_names_the_permission(fetching, github):
    github.faults["api"] = [answer(403, "Not accessible", X_Accepted_GitHub_Permissions="contents=read")]
    assert "contents=read" in fetching.fails("access-denied")
    assert len(github.seen) == 1


def test_a_passing_outage_is_ridden_out(fetching, github):
    asset = fetching.publish()
    github.faults["api"] = [answer(502), hang_up, answer(503)]
    fetching.gets(asset)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", [], {"tag_name": "v1"}, b"null", b"\xff"])
def test_an_answer_that_is_not_githubs_is_explained(fetching, github, body):
    github.faults["api"] = [answer(200, body)]
    assert "GITHUB_API_URL" in fetching.fails("unexpected-answer")


def test_a_redirect_loop_ends(fetching, github):
    github.faults["api"] = [answer(302, Location="/api/v3/again")] * 50
    fetching.fails("unexpected-answer")


@pytest.mark.parametrize(
    "inputs",
    [
        *({"repository": text} for text in ("", "project", "a/b/c", "org/..", "org/p?x=1")),
        *({"tag": text} for text in ("..", "v1 v2", "v1\nv2")),
        {"token": f"{TOKEN}\nmore"},
        {"sdk_tag": "fast"},
        {"sha256": ["abc  p.whl"]},
        {"path": "one\ntwo"},
    ],
)
def test_bad_input_is_named_before_any_request(fetching, github, inputs):
    assert f"Input {next(iter(inputs)).replace('_', '-')}:" in fetching.fails("bad-input", **inputs)
    assert not github.seen


def test_an_api_url_with_no_scheme_is_bad_input(fetching, github, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", github.url.partition("://")[2])
    assert "GITHUB_API_URL" in fetching.fails("bad-input")


def test_a_list_that_github_cuts_short_is_still_used(fetching, github):
    for number in range(1200):
        github.release(f"nightly-{number}", prerelease=True)
    github.upload(github.releases[-1], fetching.wheel())
    github.releases.reverse()
    assert fetching.run(prerelease=True).tag == fetching.run(tag="nightly-*", prerelease=True).tag == "nightly-1199"
    fetching.fails("release-not-found", tag="nightly-1?", prerelease=True)
    assert "only the newest 1,000" in fetching.log


@pytest.mark.parametrize("last", ["", "-cu121", "-metal"])
@pytest.mark.parametrize("tag", ["latest", "v0.3.*"])
def test_a_release_for_each_sdk_as_llama_cpp_python_has(fetching, github, last, tag):
    for version, mark in [("0.3.3", "-cu128"), *(("0.3.4", mark) for mark in ("", "-cu121", "-cu124", "-metal"))]:
        platform = "macosx_11_0_arm64" if mark == "-metal" else "linux_x86_64"
        wheel = make_wheel(fetching.folder / mark, f"p-{version}-cp38-cp38-{platform}.whl", code=f"# {mark}")
        release = github.release(f"v{version}{mark}", [wheel])
        if (version, mark) == ("0.3.4", last):
            release.fields["published_at"], latest = "2030-01-01T00:00:00Z", release
    github.latest = latest
    tags = {sdk: fetching.run(tag=tag, sdk_tag=sdk).tag for sdk in ("cu121", "cu128", "cpu")}
    assert tags == {"cu121": "v0.3.4-cu121", "cu128": "v0.3.4-cu124", "cpu": "v0.3.4"}
    assert "built for cuda 12.4, not cuda 13.0" in fetching.fails("no-wheel-fits", tag="v0.3.4-cu124", sdk_tag="cu130")


def test_a_tags_mark_leaves_alone_a_pure_helper_and_a_wheel_with_its_own(fetching, github):
    names = [NAME, "q-1.0+cu130-cp38-cp38-linux_x86_64.whl"]
    github.release("v1-cu124", map(fetching.wheel, names))
    assert [file.name for file in fetching.run("p q", sdk_tag="cu130").files] == names


def test_a_token_that_is_withheld_from_another_host_is_explained(fetching, github, monkeypatch):
    fetching.publish()
    monkeypatch.setenv("GITHUB_API_URL", "https://git.example.com/api/v3")
    assert "withheld" in fetching.fails("repository-not-found", api_url=github.url, job_token=TOKEN)
    assert not any("Authorization" in request.headers for request in github.seen)
    fetching.run(api_url=github.url, job_token="the job's")


@pytest.mark.parametrize(
    ("tags", "is_pooled"),
    [
        (("v1.0-cuda-12.4", "v1.0-cuda-11.8"), True),
        (("nightly-cu124", "nightly-cu118"), True),
        (("cu124/v1.0", "cu118/v1.0"), True),
        (("v0.9-cu124", "v1.0-cu118"), False),
        (("v1.0-rc1-cu124", "v1.0-cu118"), False),
        (("other-v1.0-cu124", "tool-v1.0-cu118"), False),
    ],
)
def test_only_releases_that_differ_in_their_marks_alone_count_as_one(fetching, github, tags, is_pooled):
    for tag in tags:
        github.release(tag, [fetching.wheel()])
    if is_pooled:
        assert fetching.run(sdk_tag="cu128").tag == tags[0]
    else:
        fetching.fails("no-wheel-fits", sdk_tag="cu128")
