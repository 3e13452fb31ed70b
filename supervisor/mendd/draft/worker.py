"""The drafting that the daemon leaves to a worker. Only a worker imports what reads source."""

from collections.abc import Sequence

from msgspec import Struct

from mendd.base.redact import redact
from mendd.code import diffs, encoding
from mendd.draft.types import Declined, Draft, Nature, Site
from mendd.store.precedent import Precedent, Tuning

SECONDS = 60  # for one call
MEMORY = 2 * 1024**3


class Examined(Struct, frozen=True, kw_only=True):
    """All that can be told of a draft without running it."""

    data: bytes  # the file as it would be saved
    nature: Nature
    refusal: str = ""  # why the checks refuse it
    risk: str = ""  # or why they leave it to a person


def replay(site: Site, precedent: Precedent, tuning: Tuning) -> list[Draft] | Declined:
    from mendd.draft.tuned import replay_tuned

    return replay_tuned(site, precedent, tuning)


def examine(
    draft: Draft, original: bytes, site: Site, precedents: Sequence[Precedent]
) -> Examined | Declined:
    from mendd.draft.checks import check
    from mendd.draft.nature import nature_of

    try:
        data = encoding.encode(draft.after, original)
    except ValueError as error:
        return Declined(f"the draft cannot be saved as {draft.file} is: {error}")
    finding = check(draft, site.crash)
    return Examined(
        data=data,
        nature=nature_of(draft, site.crash, precedents, site.shapes),
        refusal=finding.reason if finding.verdict == "refuse" else "",
        risk=finding.reason if finding.verdict == "propose" else "",
    )


def diff(files: dict[str, tuple[bytes, bytes]], secrets: Sequence[str]) -> str:
    """For people: from each file's old contents to its new."""
    pieces = (diffs.diff(file, *map(encoding.decode, pair)) for file, pair in files.items())
    return redact("".join(pieces), secrets)
