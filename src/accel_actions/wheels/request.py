"""What to fetch. Making a Request checks the inputs, before any work is done."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Sequence

from accel_actions.errors import BadInput
from accel_actions.wheels.client import origin
from accel_actions.wheels.pins import Pins
from accel_actions.wheels.wanted import Wanted, parse_wanted


@dataclass
class Request:
    wheels: Sequence[str]
    repository: str = ""
    tag: str = "latest"
    prerelease: bool = False
    path: str = ""
    sdk_tag: str = ""
    sha256: Sequence[str] = ()
    token: str = field(default="", repr=False)
    api_url: str = ""
    job_token: str = field(default="", repr=False)  # good on the workflow's own GitHub only
    cache_dir: str = ""
    input_prefix: str = ""  # the root action has `wheels-` before the names of these inputs

    wanted: list[Wanted] = field(init=False)
    pins: Pins = field(init=False)
    source: str = field(init=False)  # the repository, with its default filled in

    def __post_init__(self) -> None:
        self.wanted = parse_wanted(self.wheels)
        self.pins = Pins(self.sha256, self.input("sha256"))
        self.source = self.repository or os.environ.get("GITHUB_REPOSITORY", "")
        own_api = _api_url(os.environ.get("GITHUB_API_URL", "") or "https://api.github.com", "GITHUB_API_URL")
        self.api_url = _api_url(self.api_url or own_api, self.input("api-url"))
        if self.token == self.job_token and origin(self.api_url) != origin(own_api):
            self.token = ""
        if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", self.source, re.ASCII):
            problem = f"cannot use {self.source!r}" if self.source else "it is needed outside GitHub"
            raise BadInput(self.input("repository"), problem, "an owner and a name, such as org/project")
        if re.search(r"[\s\ud800-\udfff]|^\.|\.\.", self.exact_tag):
            raise BadInput(self.input("tag"), f"cannot use {self.tag!r}", "latest, a tag, or a glob such as v1.*")
        if not re.fullmatch("[!-~]*", self.token):
            raise BadInput(self.input("token"), "it has a space or a character that no token has", "the token alone")

    def input(self, name: str) -> str:
        return self.input_prefix + name

    @property
    def exact_tag(self) -> str:
        return re.sub("^refs/tags/", "", self.tag)

    @property
    def wants_latest(self) -> bool:
        return self.tag.lower() in ("", "latest")

    @property
    def tag_pattern(self) -> str:
        """Empty for an exact tag. Git allows none of these characters in one."""
        if self.wants_latest:
            return "*"
        return self.exact_tag if re.search(r"[*?\[]", self.tag) else ""


def _api_url(text: str, name: str) -> str:
    url = text.strip().rstrip("/")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?", url, re.IGNORECASE):
        raise BadInput(name, f"cannot use {url!r}", "an address such as https://HOST/api/v3")
    return url
