"""What one rule objects to, and what the checks conclude. Reasons speak of the draft as "it"."""

from typing import Literal

from msgspec import Struct

from mendd.crash.model import Crash


class Finding(Struct, frozen=True):
    verdict: Literal["pass", "propose", "refuse"]
    reason: str


class Objection(Struct, frozen=True):
    weight: Literal["refuse", "propose", "needs-test"]
    reason: str


def refuse(reason: str) -> Objection:
    return Objection("refuse", reason)


def propose(reason: str) -> Objection:
    return Objection("propose", reason)


def needs_test(reason: str) -> Objection:
    """A judgement that the service's `test` can make, or else a person must."""
    return Objection("needs-test", reason)


def failing_lines(crash: Crash, file: str) -> set[int]:
    """The lines of `file` that were running when the service crashed."""
    places = [(frame.file, frame.line) for frame in crash.frames] + [(crash.file, crash.line)]
    return {line for name, line in places if name == file and line}
