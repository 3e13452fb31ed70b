"""What drafters are given and what they give back. All text here has `\\n` line ends."""

from msgspec import Struct

from mendd.crash.model import Crash


class Site(Struct, frozen=True, kw_only=True):
    """A crash with the code around it."""

    crash: Crash
    sources: dict[str, str]  # the files that may be edited, by `Frame.file`, culprit first


class Draft(Struct, frozen=True, kw_only=True):
    """A change to one file."""

    drafter: str  # replay or model
    file: str
    before: str
    after: str
    precedents: tuple[str, ...] = ()
    note: str = ""  # for people: how it was made
    doubt: str = ""  # if set, why a person must approve it even under heal = "auto"


class Declined(Struct, frozen=True):
    """A drafter has nothing to offer, and says why."""

    reason: str
