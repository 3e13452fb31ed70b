"""What drafters are given and what they give back. All text here has `\\n` line ends."""

from pathlib import PurePath

from msgspec import Struct

from mendd.crash.model import Crash

_BY_SUFFIX = dict.fromkeys((".py", ".pyw", ".wsgi"), "python")
_BY_SUFFIX |= dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
_BY_RUNTIME = {"python": "python", "node": "javascript"}


def language_of(file: str, runtime: str) -> str | None:
    """None unless mendd can draft in it. A script with no suffix goes by what ran it."""
    suffix = PurePath(file).suffix.lower()
    return _BY_SUFFIX.get(suffix) if suffix else _BY_RUNTIME.get(runtime)


class Site(Struct, frozen=True, kw_only=True):
    """A crash with the code around it."""

    crash: Crash
    sources: dict[str, str]  # the files that may be edited, by `Frame.file`, culprit first
    # If the crash was recorded, the culprit frame's variables: their text, and their types.
    values: dict[str, str] = {}
    shapes: dict[str, str] = {}


class Draft(Struct, frozen=True, kw_only=True):
    """A change to one file."""

    drafter: str  # replay, model, person, or proposal for a patch that was handed in
    file: str
    before: str
    after: str
    precedents: tuple[str, ...] = ()
    note: str = ""  # for people: how it was made
    doubt: str = ""  # what a reviewer should look at. A draft with a doubt is a choice.
    guess: bool = False  # a usual way to mend such a fault, and not the precedent's own change


class Declined(Struct, frozen=True):
    """A drafter has nothing to offer, and says why."""

    reason: str


class Nature(Struct, frozen=True, kw_only=True):
    """Whether a draft gives back what the code already meant, or decides something new."""

    choice: bool
    why: str  # a clause about the draft as "it"
    decides: str = ""  # for a choice, one plain sentence: "When `amount` is missing, it uses 0."
    change: str = ""  # a digest that is equal for the same change to the same fault
    equivalent_to: str = ""  # for a repair, the vouched precedent that it follows, if any
