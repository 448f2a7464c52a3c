"""The text of a repository's own files. git is not asked, since an image may have none and it runs what they name."""

from __future__ import annotations

import re
from typing import Iterator

_CREDENTIALS = re.compile(r"(?<=://)[^/]*:[^/]*@|(?<=http://)[^/]*@|(?<=https://)[^/]*@")
_DESCRIBES_THE_DATA = {
    "core": ("repositoryformatversion",),
    "extensions": ("objectformat", "partialclone", "refstorage"),
}
_DESCRIBES_THE_REMOTE = ("url", "fetch", "promisor", "partialclonefilter")


def plain_config(text: str, url: str, *, is_submodule: bool) -> str:
    """What says how the data is stored and where it came from. `url`, if any, replaces the remote's."""
    settings = list(_settings(text))
    remotes = [section for section, key, _ in settings if section.startswith("remote ") and key == "url"]
    remote = 'remote "origin"' if 'remote "origin"' in remotes or not remotes else remotes[0]
    tracking = {section for section, key, value in settings if key == "remote" and f'remote "{value}"' == remote}
    wanted = {**_DESCRIBES_THE_DATA, **dict.fromkeys(tracking, ("remote", "merge")), remote: _DESCRIBES_THE_REMOTE}
    sections: dict[str, dict[str, str]] = {"core": {}}
    for section, key, value in settings:
        if key in wanted.get(section, ()) or (is_submodule and (section, key) == ("core", "worktree")):
            plain = _CREDENTIALS.sub("", url or value) if key == "url" else value
            sections.setdefault(section, {}).setdefault(key, plain)
    return "".join(
        f"[{section}]\n" + "".join(f"\t{key} = {value}\n" for key, value in values.items())
        for section, values in sections.items()
    )


def submodule_urls(text: str) -> dict[str, str]:
    prefix = 'submodule "'
    urls = [(section, value) for section, key, value in _settings(text) if key == "url"]
    return {section[len(prefix) : -1]: value for section, value in urls if section.startswith(prefix)}


def without_replacements(packed_references: str) -> str:
    return re.sub(r"(?m)^\w+ refs/replace/.*\n(\^\w+\n)?", "", packed_references)


def _settings(text: str) -> Iterator[tuple[str, str, str]]:
    """Sections, keys and values, from the lines that are as git writes them."""
    section = ""
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            header = re.fullmatch(r'\[(\w+)( ".*")?\]', line)
            section = header[1].lower() + (header[2] or "") if header else ""
        elif setting := re.fullmatch(r"(\w+)\s*=\s*(.*[^\\])", line):
            yield section, setting[1].lower(), setting[2]
