"""One notification, as people read it and as a hook gets it."""

import re

from msgspec import Struct, structs

from mendd.base.redact import MARK
from mendd.base.text import one_line
from mendd.config.model import Notice

FORMAT_VERSION = 1
MAX_FIELD = 1000

_HAPPENED = {
    "needs-human": "needs you",
    "proposed": "has a fix to approve",
    "healed": "was healed",
    "rolled-back": "had a fix rolled back",
}
# Chat services share no escape, so whatever one of them obeys is swapped for its full-width twin.
_ACTIVE = re.compile(
    r"[@<>`*~|\\]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|\[(?=/|\w+=)|&(?=#?\w+;)|:(?=//|\w+:)"
    r"|(?<!\w)#"
)
_FULL_WIDTH = 0xFEE0


class Message(Struct, frozen=True):
    """Already redacted."""

    event: Notice
    incident: int
    service: str
    crash: str
    reason: str
    command: str  # what the person should run


def for_people(message: Message) -> dict[str, str]:
    service = _inert(message.service)
    lines = (
        ("Crash", _inert(message.crash)),
        ("Reason", _inert(message.reason)),
        ("Run", one_line(message.command, MAX_FIELD)),
    )
    return {
        "event": message.event,
        "title": f"mendd: {service} {_HAPPENED[message.event]} (incident {message.incident})",
        "body": "\n".join(f"{label}: {text}" for label, text in lines if text),
    }


def for_hook(message: Message) -> dict[str, object]:
    return {"version": FORMAT_VERSION, **structs.asdict(message)}


def variables(message: Message) -> dict[str, str]:
    fields = structs.asdict(message).items()
    return {f"MENDD_{name.upper()}": one_line(str(value), MAX_FIELD) for name, value in fields}


def _inert(text: str) -> str:
    line = one_line(text, MAX_FIELD).replace(MARK, "(redacted)")
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), line)
