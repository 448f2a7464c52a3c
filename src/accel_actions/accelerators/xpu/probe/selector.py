"""ONEAPI_DEVICE_SELECTOR, which SYCL applies on top of Level Zero."""

from __future__ import annotations


def selected(count: int, selector: str) -> list[int]:
    """The Level Zero GPUs that SYCL's selector leaves. A term in a form that is not known here takes none away."""
    kept: set[int] = set()
    dropped: set[int] = set()
    terms = [term.strip() for term in selector.lower().split(";") if term.strip()]
    for term in terms:
        backend, _, entries = term.lstrip("!").partition(":")
        for entry in entries.split(",") if backend in ("level_zero", "*") else ():
            if entry in ("*", "gpu") or entry.isdecimal():
                named = {int(entry)} if entry.isdecimal() else set(range(count))
                (dropped if term.startswith("!") else kept).update(named)
            elif entry not in ("cpu", "fpga") and not term.startswith("!"):
                kept.update(range(count))
    only_drops = all(term.startswith("!") for term in terms)
    return [index for index in range(count) if (only_drops or index in kept) and index not in dropped]
