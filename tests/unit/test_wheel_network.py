"""Proxies and private certificate authorities."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import trustme

from tests.support.fetching import Fetching
from tests.support.github import Asset, GitHub, answer

AUTHORITY = trustme.CA()


def server_context(names=("127.0.0.1", "localhost")):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(*names).configure_cert(context)
    return context


@pytest.fixture
def fetching(tmp_path, monkeypatch, machine):
    fetching = Fetching(tmp_path, monkeypatch)
    with fetching.server(tls=server_context()):
        yield fetching


@pytest.fixture
def trusted(machine):
    return machine.file("/etc/pki/tls/certs/ca-bundle.crt", AUTHORITY.cert_pem.bytes().decode())


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        port = int(head.split()[1].rpartition(":")[2])
        if base64.b64encode(b"user:pr0xy-password").decode() not in head:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        self.server.ports.add(port)
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


@contextmanager
def proxy(monkeypatch, password="pr0xy-password"):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.ports = True, set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://user:{password}@127.0.0.1:{server.server_address[1]}")
        try:
            yield server
        finally:
            server.shutdown()


def test_an_unknown_authority_fails_at_once_with_the_remedy(fetching):
    fetching.publish()
    assert "SSL_CERT_FILE" in fetching.fails("untrusted-certificate")
    assert not fetching.pauses and not fetching.github.seen


def test_an_authority_that_is_only_in_the_systems_store_is_trusted(fetching, trusted):
    fetching.gets(fetching.publish(100_000))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_an_authority_that_a_variable_names_is_trusted(fetching, monkeypatch, variable):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(fetching.folder / "only-on-the-host.pem"))
    AUTHORITY.cert_pem.write_to_path(fetching.folder / "ca.pem")
    monkeypatch.setenv(variable, str(fetching.folder / "ca.pem"))
    fetching.gets(fetching.publish())


def test_a_file_that_holds_no_certificate_is_named(fetching, trusted):
    trusted.write_text("nonsense")
    assert str(trusted) in fetching.fails("untrusted-certificate")


def test_a_trusted_certificate_for_another_host_fails(fetching, trusted):
    with fetching.server(tls=server_context(["other.invalid"])):
        assert "mismatch" in fetching.fails("untrusted-certificate")


def test_a_redirect_cannot_drop_tls(fetching, trusted):
    fetching.publish()
    fetching.github.faults["asset"] = [answer(302, Location=fetching.github.storage_url.replace("https", "http"))]
    assert "without TLS" in fetching.fails("unexpected-answer")


def test_a_page_with_tls_may_link_to_a_file_without_it_only_with_a_hash(fetching, trusted):
    wheel, secure = fetching.wheel(), fetching.github
    with GitHub() as plain:
        unhashed, hashed = (plain.storage_url + plain.link(wheel, fragment) for fragment in ("", None))
        assert "without TLS" in fetching.fails("unexpected-answer", from_=secure.page(unhashed))
        fetching.gets(Asset(wheel, {}), from_=secure.page(hashed))


def test_proxy_rules_apply_to_each_hop(fetching, trusted, monkeypatch):
    github = fetching.github
    github.storage_url = github.storage_url.replace("127.0.0.1", "localhost")
    api, storage = (urlsplit(url).port for url in (github.url, github.storage_url))
    for size, (no_proxy, ports) in enumerate({"": {api, storage}, "localhost": {api}, "127.0.0.1": {storage}}.items()):
        monkeypatch.setenv("no_proxy", no_proxy)
        with proxy(monkeypatch) as server:
            fetching.gets(fetching.publish(size))
        assert server.ports == ports


def test_a_proxy_that_refuses_is_named_without_its_password(fetching, trusted, monkeypatch):
    with proxy(monkeypatch, "wr0ng-password"):
        message = fetching.fails("download-failed")
    assert "through the proxy" in message and "407" in message
    assert "wr0ng-password" not in fetching.log


def test_a_malformed_proxy_fails_at_once_without_its_password(fetching, trusted, monkeypatch):
    with proxy(monkeypatch, "unenc0ded#password"):
        assert "percent-encoded" in fetching.fails("download-failed")
    assert "unenc0ded" not in fetching.log and not fetching.pauses
