"""What one rule objects to, and what the checks conclude. Reasons speak of the draft as "it"."""

from typing import Literal

from msgspec import Struct

from mendd.crash.model import Crash


class Finding(Struct, frozen=True):
    verdict: Literal["pass", "propose", "refuse"]
    reason: str


def refuse(reason: str) -> Finding:
    return Finding("refuse", reason)


def propose(reason: str) -> Finding:
    """For a draft that brings in risky calls, and so is never tried unasked."""
    return Finding("propose", reason)


def failing_lines(crash: Crash, file: str) -> set[int]:
    """The lines of `file` that were running when the service crashed."""
    places = [(frame.file, frame.line) for frame in crash.frames] + [(crash.file, crash.line)]
    return {line for name, line in places if name == file and line}
