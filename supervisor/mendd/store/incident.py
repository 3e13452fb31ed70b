"""Incidents and attempts. These are stored: add fields, never change one."""

import hashlib
from typing import Literal

from msgspec import Struct

from mendd.crash.model import Crash

IncidentState = Literal["healing", "proposed", "trial", "healed", "needs-human", "closed"]
OPEN: tuple[IncidentState, ...] = ("healing", "proposed", "trial", "needs-human")

Outcome = Literal[
    "refused",  # by the checks
    "proposed",
    "rejected",  # by a person
    "stale",  # the file changed before it could be tried
    "queued",  # to be tried as soon as the service may be run
    "trial",
    "interrupted",  # restored with no verdict; it will be tried again
    "inconclusive",  # restored: the environment failed during its trial
    "extended",  # restored: it uncovered another crash, and a later attempt builds on it
    "rolled-back",
    "superseded",  # a person edited the file during its trial
    "failed",  # a person's edit that did not hold, and was left alone
    "kept",
    "undone",  # by a person
    "withdrawn",  # the same crash came back
]
# A patch with one of these outcomes is not tried again on the same code.
BARRED: tuple[Outcome, ...] = ("refused", "rejected", "rolled-back", "undone", "withdrawn")


class Step(Struct, frozen=True, kw_only=True):
    """One change to one file. `before` and `after` are digests of its bytes."""

    file: str
    before: str
    after: str
    crash: Crash  # what this step answers
    drafter: str
    precedents: tuple[str, ...] = ()


class TrialRun(Struct, frozen=True, kw_only=True):
    """Which run is on trial, so that the next daemon can go on watching it."""

    keeper: str
    unit: str
    applied: float  # on the monotonic clock, which holds for as long as that keeper lives
    run: int | None = None  # None until `test` has passed


class Attempt(Struct, frozen=True, kw_only=True):
    """A patch of one or more steps, which are kept together or restored together."""

    incident: int
    number: int = 0  # from 1 within the incident
    at: float
    drafter: str  # replay, model or person
    outcome: Outcome
    reason: str = ""
    note: str = ""
    root: str
    user: str | None = None
    steps: tuple[Step, ...]
    diff: str
    was_proposed: bool = False
    approved_by: str = ""
    exposed: bool = False  # its bytes may be on disk, though it has not been kept
    trial: TrialRun | None = None
    failed_before: str = ""  # the commands, of `test` and `exercise`, that failed unpatched
    witnessed: bool = False  # its changed lines were seen to run
    uncovered: Crash | None = None  # how its trial crashed
    learned: tuple[str, ...] = ()

    @property
    def precedents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(id for step in self.steps for id in step.precedents))

    @property
    def files(self) -> dict[str, tuple[str, str]]:
        """For each file, its digests before the first step and after the last."""
        files: dict[str, tuple[str, str]] = {}
        for step in self.steps:
            files[step.file] = (files.get(step.file, (step.before,))[0], step.after)
        return files

    @property
    def patch(self) -> str:
        """The same for the same change to the same code in the same place."""
        return digest(repr((self.root, sorted(self.files.items()))).encode())


class Gate(Struct, frozen=True):
    open: bool = False
    reason: str = ""
    precedents: tuple[str, ...] = ()


class Decision(Struct, frozen=True, kw_only=True):
    action: Literal["approve", "ask-model", "reject", "dismiss", "confirm", "undo"]
    by: str
    at: float
    attempt: int | None = None
    why: str = ""


class Incident(Struct, frozen=True, kw_only=True):
    """All the crashes of one service that share a fingerprint."""

    id: int = 0
    service: str
    unit: str  # the replica that crashed last
    root: str
    state: IncidentState
    reason: str = ""
    resolution: Literal["", "mended", "person", "recovered", "dismissed", "removed"] = ""
    count: int = 1
    opened_at: float
    last_seen_at: float
    escalated_at: float | None = None  # when it first needed a person
    ended_at: float | None = None

    crash: Crash
    output: str = ""  # the end of what it printed, redacted
    lasted: float = 0  # how long the crashed run had been up
    launch: str = ""  # a digest of the command and environment that it ran with
    held_since: bool = False  # the same code has since succeeded, or outlived its window
    sources: dict[str, str] = {}  # digests of the editable files in the crash, as they crashed
    off_limits: str = ""  # why there are no such files

    gate: Gate = Gate()
    spent: tuple[str, ...] = ()  # precedents that have nothing more to offer for this code
    model_drafts: int = 0
    request: Decision | None = None  # a person has asked the model for a draft
    wary: bool = False  # a person has stepped in, so later drafts are only proposed
    shares: int | None = None  # another incident's fix has changed this one's code

    proven: bool | None = None
    evidence: str = ""
    window_ends_at: float | None = None
    decisions: tuple[Decision, ...] = ()
    told: dict[str, float] = {}  # when each notice was last sent


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
