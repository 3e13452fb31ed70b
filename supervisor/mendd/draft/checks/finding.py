"""What one rule objects to, and what the checks conclude. Reasons speak of the draft as "it"."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    verdict: Literal["pass", "propose", "refuse"]
    reason: str


def refuse(reason: str) -> Finding:
    return Finding("refuse", reason)


def propose(reason: str) -> Finding:
    """For a draft that brings in risky calls, and so is never tried unasked."""
    return Finding("propose", reason)
