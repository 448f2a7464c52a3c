"""What to fetch. Making a Request checks the inputs, before any work is done."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Sequence

from accel_actions.errors import BadInput, Failure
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
    cache_dir: str = ""
    input_prefix: str = ""  # the root action has `wheels-` before repository, tag, prerelease, sha256 and token

    wanted: list[Wanted] = field(init=False)
    pins: Pins = field(init=False)
    source: str = field(init=False)  # the repository, with its default filled in
    api_url: str = field(init=False)

    def __post_init__(self) -> None:
        self.wanted = parse_wanted(self.wheels)
        self.pins = Pins(self.sha256, self.input("sha256"))
        self.source = self.repository or os.environ.get("GITHUB_REPOSITORY", "")
        self.api_url = _api_url()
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


def _api_url() -> str:
    url = os.environ.get("GITHUB_API_URL", "").strip().rstrip("/") or "https://api.github.com"
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?", url, re.IGNORECASE):
        remedy = "set it to an address such as https://HOST/api/v3."
        failure = Failure("bad-input", f"GITHUB_API_URL cannot be {url!r}", fix_in="runner", remedy=remedy)
        failure.exit_status = 2
        raise failure
    return url
