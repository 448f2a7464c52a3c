"""GitHub's releases and their assets."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Callable, Iterator, TypeVar
from urllib.parse import quote

from accel_actions.errors import Failure
from accel_actions.reporting import Reporter
from accel_actions.wheels.client import Client, NotFound, host_of
from accel_actions.wheels.request import Request
from accel_actions.wheels.retry import retrying

T = TypeVar("T")

_SMALLEST_PAGE = 30


@dataclass(frozen=True)
class Asset:
    name: str
    url: str
    size: int
    sha256: str  # empty where GitHub has none
    updated: str
    is_uploaded: bool


@dataclass(frozen=True)
class Release:
    tag: str
    id: int
    published: str
    is_draft: bool
    is_prerelease: bool
    assets: list[Asset] | None  # None where the release's own list may be only a part


class Releases:
    def __init__(self, client: Client, request: Request, reporter: Reporter) -> None:
        self._client = client
        self._request = request
        self._reporter = reporter
        self._url = f"{client.api_url}/repos/{request.source}/releases"

    def find(self) -> tuple[str, list[Asset]]:
        """The tag and all the assets of the release that was asked for."""
        try:
            release = self._ask_directly() or self._search()
            return release.tag, release.assets or list(self._pages(f"{self._url}/{release.id}/assets", _asset))
        except NotFound:
            raise self._no_repository() from None

    def _ask_directly(self) -> Release | None:
        """The publisher can choose which release is the latest, so that is never worked out from the list."""
        request = self._request
        if request.tag_pattern and (request.prerelease or not request.wants_latest):
            return None
        path = "latest" if request.wants_latest else f"tags/{quote(request.exact_tag, safe='')}"
        with suppress(NotFound):
            return self._get(f"{self._url}/{path}", _release)[0]
        return None

    def _search(self) -> Release:
        """The list has no promised order, so all of it is read. It is also the only place where drafts appear."""
        releases = sorted(self._pages(self._url, _release), key=lambda item: (item.published, item.id), reverse=True)
        found = next(filter(self._is_wanted, releases), None)
        if not found:
            raise self._no_release(releases)
        return found

    def _is_wanted(self, release: Release) -> bool:
        request = self._request
        if not request.tag_pattern:
            return release.tag == request.exact_tag
        if release.is_draft or (release.is_prerelease and not request.prerelease):
            return False
        return fnmatchcase(release.tag, request.tag_pattern)

    def _pages(self, first_url: str, read: Callable[[Any], T]) -> Iterator[T]:
        url, seen = f"{first_url}?per_page=100", {""}
        while url not in seen:
            seen.add(url)
            items, url = self._get(url, lambda page: [read(item) for item in page])
            yield from items

    def _get(self, url: str, read: Callable[[Any], T]) -> tuple[T, str]:
        """What `read` makes of the answer, and the next page's URL."""

        def attempt() -> tuple[T, str]:
            with self._client.get(url, {"Accept": "application/vnd.github+json"}) as response:
                with suppress(ValueError, KeyError, TypeError, AttributeError):
                    return read(response.json()), response.links.get("next", {}).get("url", "")
                problem = f"{host_of(url)} does not answer as GitHub's API does"
                remedy = "check api-url or GITHUB_API_URL (Enterprise Server's ends in /api/v3), and any proxy."
                raise Failure("unexpected-answer", problem, fix_in="runner", remedy=remedy)

        return retrying(f"the releases of {self._request.source}", attempt, self._reporter)

    def _no_repository(self) -> Failure:
        request = self._request
        return Failure(
            "repository-not-found",
            f"{request.source} does not exist, or this job has no access to it",
            [f"{host_of(self._url)} answered 404, as it also does for a private repository.", self._client.token_note],
            remedy=f"check {request.input('repository')}. A job's own token opens no other private repository: "
            f"set {request.input('token')} to one with `contents: read` there.",
        )

    def _no_release(self, releases: list[Release]) -> Failure:
        request = self._request
        newest = ", ".join(
            release.tag + (" (draft)" if release.is_draft else " (prerelease)" if release.is_prerelease else "")
            for release in releases[:10]
        )
        admit = request.tag_pattern and not request.prerelease and any(item.is_prerelease for item in releases)
        return Failure(
            "release-not-found",
            f"{request.source} has no release that matches {request.tag or 'latest'}",
            [f"Its newest releases: {newest}." if releases else "It has no releases at all."],
            remedy=f"set {request.input('tag')} to a release's tag"
            + (f", or {request.input('prerelease')} to true." if admit else ". A draft shows only with push access."),
        )


def _release(fields: Any) -> Release:
    listed = fields.get("assets") or []
    return Release(
        str(fields["tag_name"]),
        int(fields["id"]),
        str(fields.get("published_at") or fields.get("created_at") or ""),
        bool(fields.get("draft")),
        bool(fields.get("prerelease")),
        list(map(_asset, listed)) if len(listed) < _SMALLEST_PAGE else None,
    )


def _asset(fields: Any) -> Asset:
    digest = re.fullmatch("sha256:([0-9a-f]{64})", (fields.get("digest") or "").lower())
    return Asset(
        str(fields["name"]),
        str(fields["url"]),
        int(fields["size"]),
        digest[1] if digest else "",
        str(fields.get("updated_at")),
        fields.get("state", "uploaded") == "uploaded",
    )
