"""One request to GitHub, with its redirects. The token goes to the API's origin only, and no URL reaches a message."""

from __future__ import annotations

import re
import ssl
import time
from contextlib import contextmanager, suppress
from typing import Iterator, Mapping
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from accel_actions import __version__
from accel_actions.errors import Failure
from accel_actions.wheels.retry import RateLimited, TryAgain
from accel_actions.wheels.trust import TrustingAdapter

TIMEOUT = (10, 20)  # seconds to connect, and of silence
_REDIRECTS = 10


class NotFound(Exception):
    """The API's 404, which is also its answer to a caller with no access."""


class Client:
    def __init__(self, api_url: str, token: str, token_input: str) -> None:
        self.api_url = api_url
        self.token_input = token_input
        self._token = token
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"accel-actions/{__version__}"
        adapter = TrustingAdapter()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, adapter)

    @property
    def token_note(self) -> str:
        return "A token was sent." if self._token else "No token was sent."

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[requests.Response]:
        """Gives a response with its body unread. Network errors, also while it is read, become TryAgain."""
        try:
            # Left to follow redirects, requests would apply the first hop's proxy to all, and add logins from .netrc.
            for _ in range(_REDIRECTS):
                with self._session.get(
                    url, headers=headers, auth=self._authorise, stream=True, timeout=TIMEOUT, allow_redirects=False
                ) as response:
                    if not response.is_redirect:
                        self._check_status(response)
                        yield response
                        return
                    url = _redirect_target(response)
        except ValueError:  # its text quotes the address, which may hold a proxy's password
            problem = f"The address of {host_of(url)}, or of the proxy for it, cannot be used"
            remedy = "give a proxy as http://USER:PASSWORD@HOST:PORT, with the password percent-encoded."
            raise Failure("download-failed", problem, fix_in="runner", remedy=remedy) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _network_error(error, url) from None
        raise Failure("unexpected-answer", f"{host_of(url)} redirects without end", fix_in="runner")

    def _is_api(self, url: str) -> bool:
        return origin(url) == origin(self.api_url)

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token and self._is_api(request.url or ""):
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _check_status(self, response: requests.Response) -> None:
        status, is_api = response.status_code, self._is_api(response.url)
        if status in (200, 206, 416):
            return
        # Only the API's words are shown: storage quotes the signed URL in its errors.
        answer = f"{host_of(response.url)} answered {status}{_message(response) if is_api else '.'}"
        wait = _wait_asked_for(response.headers)
        if status == 429 or (status == 403 and (wait is not None or "rate limit" in answer.lower())):
            remedy = "run the job again later" if self._token else f"set {self.token_input}, which raises the limit"
            raise RateLimited(answer, wait, f"{remedy}.")
        if status >= 500 or status == 408 or not is_api:  # storage refuses an expired URL in many ways
            raise TryAgain(answer)
        if status == 404:
            raise NotFound
        if status in (401, 403):
            needs = response.headers.get("X-Accepted-GitHub-Permissions")
            raise Failure(
                "access-denied",
                "GitHub refused the request",
                [answer, self.token_note, f"It needs the permission {needs}." if needs else ""],
                remedy=f"set {self.token_input} to a valid token with `contents: read` on that repository.",
            )
        raise Failure("unexpected-answer", "GitHub did not accept the request", [answer])


def host_of(url: str) -> str:
    return re.sub(r"^\w+://([^/?#]*@)?|[/?#].*", "", url)


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _redirect_target(response: requests.Response) -> str:
    target = urljoin(response.url, response.headers["Location"])
    if urlsplit(target).scheme not in ("https", urlsplit(response.url).scheme):
        raise Failure("unexpected-answer", f"{host_of(response.url)} redirects to an address without TLS")
    return target


def _message(response: requests.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return f": {response.json()['message'][:300]}"
    return "."


def _wait_asked_for(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(headers["Retry-After"])
    with suppress(KeyError, ValueError):
        if headers["X-RateLimit-Remaining"] == "0":
            return int(headers["X-RateLimit-Reset"]) - time.time()
    return None


def _network_error(error: BaseException, url: str) -> Exception:
    through_proxy = " through the proxy" if isinstance(error, requests.exceptions.ProxyError) else ""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure(
            "untrusted-certificate",
            f"The certificate of {host_of(url)} cannot be verified",
            [str(error)],
            fix_in="runner",
            remedy="add its authority to the system's store, or set SSL_CERT_FILE to a PEM file that holds it.",
        )
    reason = re.sub(r"\S*(\?|://)\S*", "...", str(error))[:300] or type(error).__name__
    return TryAgain(f"{host_of(url)}{through_proxy}: {reason}")
