import base64
import hashlib

import pytest

from tests.support.fetching import NAME
from tests.support.github import Asset, answer, sending, sha256
from tests.support.packages import serving
from tests.support.release_wheels import make_wheel

LARGE = 200_000


@pytest.fixture
def site(fetching):
    return fetching.github


def gets(fetching, wheel, url, **inputs):
    return fetching.gets(Asset(wheel, {}), from_=url, **inputs)


def test_a_web_servers_own_listing_with_its_own_password(fetching):
    wheel = fetching.wheel("p-1.0+cu128-py3-none-any.whl")
    fetching.wheel("p-1.0+cu130-py3-none-any.whl")
    with serving(fetching.folder, "user:s3cret") as url:
        assert gets(fetching, wheel, f"{url}published", sdk_tag="cu128").tag == ""
        assert "s3cret" not in fetching.log
        assert "USER:PASSWORD" in fetching.fails("access-denied", from_=url.replace("user:s3cret@", ""))
        assert "published/" in fetching.fails("wheel-not-found", from_=url)
        assert "no page at" in fetching.fails("wheel-not-found", from_=f"{url}other/")


def test_netrc_serves_a_page(fetching, monkeypatch):
    (fetching.folder / "netrc").write_text("machine 127.0.0.1 login user password s3cret\n")
    monkeypatch.setenv("NETRC", str(fetching.folder / "netrc"))
    wheel = fetching.wheel()
    with serving(wheel.parent, "user:s3cret") as url:
        gets(fetching, wheel, url.replace("user:s3cret@", ""))


def test_a_pages_password_stays_on_its_origin_and_githubs_token_is_never_sent(fetching, site):
    wheel = fetching.wheel()
    site.faults["api"] = [answer(200, f'<a href="{site.storage_url}{site.link(wheel)}">'.encode())]
    gets(fetching, wheel, site.url.replace("://", "://me:p%40ss@"))
    (request,) = site.requests_to("api")
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


@pytest.mark.parametrize("algorithm", ["sha256", "md5", "sha512"])
def test_a_links_hash_is_checked_and_lets_the_cache_serve(fetching, site, algorithm):
    wheel, site.etags = fetching.wheel(size=LARGE), False
    digest = hashlib.new(algorithm, wheel.read_bytes()).hexdigest()
    url = site.page(site.link(wheel, f"#{algorithm}={digest.upper()}"))
    assert [gets(fetching, wheel, url).cache_hit for _ in range(2)] == [False, True]
    assert len({request.headers["Range"] for request in site.requests_to("storage")}) > 8
    assert digest in fetching.fails(
        "download-damaged", from_=site.page(site.link(wheel, f"#{algorithm}={digest[::-1]}"))
    )


@pytest.mark.parametrize("etags", [True, False])
def test_with_no_hash_only_an_etag_or_a_pin_proves_the_cached_copy(fetching, site, etags):
    wheel, site.etags = fetching.wheel(code="# one"), etags
    url = site.page(site.link(wheel, ""))
    assert [gets(fetching, wheel, url).cache_hit for _ in range(2)] == [False, etags]
    assert not gets(fetching, fetching.wheel(code="# two"), url).cache_hit
    assert [gets(fetching, wheel, url, sha256=[sha256(wheel)]).cache_hit for _ in range(2)] == [etags, True]


def test_a_server_that_gives_no_sizes(fetching, site):
    wheel = fetching.wheel(size=LARGE)
    unsized = sending(announce=False, ranges=False)
    site.faults["storage"] = [None, unsized, sending(announce=False, ranges=False, cut_after=999), unsized, unsized]
    gets(fetching, wheel, site.page(site.link(wheel, "")))


def test_pages_as_people_and_indexes_write_them(fetching, site):
    wheel = fetching.wheel("p-1.0+cpu-py3-none-any.whl")
    newer = [site.link(fetching.wheel(f"p-{version}+cpu-py3-none-any.whl")) for version in (2, 3)]
    site.pages["/simple/p/"] = f"""\ufeff<HTML><BASE HREF='{site.storage_url}/blob/'>\r
        <a name=top><a href="?C=N;O=D">Name</a> <a href="mailto:a@example.com"> <a href="http://[broken">
        <A data-requires-python="&gt;=3.6.*" HREF = {site.link(wheel)[len("/blob/") :].replace("%2B", "+")}>p..&gt;
        <a href="{newer[0]}" data-requires-python="&gt;=3.9"><a href="{newer[1]}" data-yanked>"""
    url = f"{site.storage_url}/simple/p/"
    gets(fetching, wheel, url)
    assert fetching.run("p==3", from_=url).files[0].name.startswith("p-3")
    assert "needs Python >=3.9" in fetching.fails("no-wheel-fits", wheels="p==2", from_=url)


def test_a_wheels_own_address_needs_no_page(fetching, site):
    wheel = fetching.wheel()
    gets(fetching, wheel, site.storage_url + site.link(wheel))


def test_files_of_one_name_are_told_apart_by_their_folders(fetching):
    wheels = {sdk: make_wheel(fetching.folder / sdk, NAME, code=f"# {sdk}") for sdk in ("cpu", "cu124", "rocm6.4")}
    (fetching.folder / "all.html").write_text("".join(f'<a href="{sdk}/{NAME}">' for sdk in wheels))
    with serving(fetching.folder) as url:
        for sdk, wheel in wheels.items():
            gets(fetching, wheel, f"{url}all.html", sdk_tag=sdk)


@pytest.mark.parametrize(
    "inputs",
    [
        *(
            {"from_": text}
            for text in ("dist", "ftp://example.com", "artifact:", "s3://", "s3://b/a//c", "s3://b/*.whl")
        ),
        *({"from_": text} for text in ("https://user:s3c/ret@example.com", "https://a.example.com\nb", "s3://b/a\nb")),
        {"tag": "v1", "from_": "https://example.com"},
        {"repository": "org/other", "from_": "s3://b"},
        {"run_id": "7"},
        {"run_id": "", "from_": "artifact:a"},
        {"run_id": "latest", "from_": "artifact:a"},
    ],
)
def test_a_source_that_makes_no_sense_is_bad_input(fetching, inputs):
    message = fetching.fails("bad-input", **inputs)
    assert f"Input {next(iter(inputs)).strip('_').replace('_', '-')}:" in message and "s3c" not in message


def test_link_order_never_settles_two_files_of_one_name(fetching):
    wheels = [make_wheel(fetching.folder / place, NAME, code=f"# {place}") for place in ("old", "resolve/main")]
    page = fetching.folder / "page.html"
    with serving(fetching.folder) as url:
        page.write_text(f'<a href="old/{NAME}"><a href="resolve/main/{NAME}">')
        assert "/old/" in fetching.fails("several-builds", from_=url + page.name)
        page.write_text(
            f'<a href="blob/main/{NAME}"><a href="resolve/main/{NAME}?download=true"><a href="resolve/main/{NAME}">'
        )
        gets(fetching, wheels[1], url + page.name)
