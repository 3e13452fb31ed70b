"""A solved case. These are stored and exported: add fields, never change one."""

from typing import Literal

from msgspec import Struct

from mendd.config.model import Scope
from mendd.crash.model import Crash
from mendd.protocol.upkeep import Tuning as Tuning  # stored beside a precedent

# equivalent: someone vouches that the new code means what the old did. choice: it decides
# something, whatever its shape. Empty: nobody has said, so its shape must show which it is.
Meaning = Literal["", "equivalent", "choice"]


class Precedent(Struct, frozen=True, kw_only=True):
    id: str  # from the content, so that one fix has one id on every host
    kind: Literal["solved"] = "solved"
    title: str = ""
    crash: Crash  # `crash.line` is a line of `before`, or None where it cannot be placed
    before: str  # an excerpt that still parses: the imports, and the code around the change
    after: str
    author: str  # replay, model, or a person's name
    origin: Literal["healed", "person", "taught", "seed", "git"]
    evidence: str = ""
    meaning: Meaning = ""
    condition: str = ""  # if set, it is equivalent only where this holds
    scope: Scope = "project"
    project: str = ""
    service: str = ""
    host: str = ""
    created_at: float = 0
    wins: int = 0
    losses: int = 0


class Tombstone(Struct, frozen=True, kw_only=True):
    """The record that a precedent was withdrawn. Nothing brings that id back."""

    id: str
    why: str = ""
    by: str = ""
    at: float = 0
