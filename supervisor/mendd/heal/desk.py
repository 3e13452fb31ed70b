"""What the healing code works with, and a view of it from one incident."""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mendd.base.redact import redact, secrets_in
from mendd.code import encoding
from mendd.config.model import Config, Notice, Service
from mendd.heal.counsel import Counsel
from mendd.heal.files import Tree
from mendd.home import Home
from mendd.notify import Message, Notices
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit
from mendd.store.bank import Bank
from mendd.store.feed import Feed
from mendd.store.incident import OPEN, Attempt, Incident, digest
from mendd.store.journal import DAY, Journal
from mendd.store.precedents import Precedents

if TYPE_CHECKING:
    from mendd.heal.trial import Trial


@dataclass
class Desk:
    home: Home
    config: Config
    supervisor: Supervisor
    journal: Journal
    precedents: Precedents
    feed: Feed
    bank: Bank
    notifier: Notices
    keeper_id: str
    counsel: Counsel = field(default_factory=Counsel)
    on_learned: Callable[[], None] = lambda: None
    trials: dict[int, "Trial"] = field(default_factory=dict)  # by incident
    crashed_in: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by unit: digests
    _taken: dict[str, asyncio.Event] = field(default_factory=dict)

    def secrets(self, spec: Service) -> tuple[str, ...]:
        return secrets_in(os.environ) + secrets_in(spec.env)

    def units_in(self, root: str) -> list[Unit]:
        """Those whose folder holds, or lies within, this source tree."""
        units = self.supervisor.units.values()
        near = {cwd for cwd in {u.spec.cwd for u in units} if overlap(os.path.realpath(cwd), root)}
        return [unit for unit in units if unit.spec.cwd in near]

    def trials_ending(self, root: str) -> list[asyncio.Event]:
        return [free for other, free in self._taken.items() if overlap(other, root)]

    @contextlib.asynccontextmanager
    async def sole_use(self, root: str) -> AsyncIterator[None]:
        """One trial at a time in any source tree."""
        while busy := self.trials_ending(root):
            await busy[0].wait()
        self._taken[root] = asyncio.Event()
        try:
            yield
        finally:
            self._taken.pop(root).set()

    def text(self, digest: str) -> str:
        return encoding.decode(self.journal.blob(digest))


def overlap(one: str, other: str) -> bool:
    return os.path.commonpath([one, other]) in (one, other)


def tree_of(spec: Service) -> Tree:
    return Tree(os.path.realpath(spec.cwd), spec.user)


def launch_of(spec: Service) -> str:
    return digest(repr((spec.command, sorted(spec.env.items()))).encode())


class Case:
    """One incident of a configured service. It always reads the journal's latest."""

    def __init__(self, desk: Desk, incident: Incident) -> None:
        self.desk, self.journal = desk, desk.journal
        self.id, self.service = incident.id, incident.service
        self._units = desk.supervisor.services[incident.service]

    @property
    def incident(self) -> Incident:
        return self.journal.incident(self.id)

    @property
    def is_open(self) -> bool:
        return self.incident.state in OPEN

    @property
    def units(self) -> list[Unit]:
        self._units = self.desk.supervisor.services.get(self.service, self._units)
        return self._units

    @property
    def unit(self) -> Unit:
        name = self.incident.unit
        return next((unit for unit in self.units if unit.name == name), self.units[0])

    @property
    def spec(self) -> Service:
        return self.units[0].spec

    @property
    def tree(self) -> Tree:
        return Tree(self.incident.root, self.spec.user)

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.desk.secrets(self.spec)

    def update(self, **changes: Any) -> Incident:
        return self.journal.update(self.id, **changes)

    def say(self, kind: str, text: str) -> None:
        self.desk.feed.add(kind, redact(text, self.secrets), self.service, self.id)

    def escalate(self, reason: str) -> None:
        """Hand it to a person."""
        incident, reason = self.incident, redact(reason, self.secrets)
        if (incident.state, incident.reason) != ("needs-human", reason):
            self._hand_over(state="needs-human", reason=reason, window_ends_at=None)
            said = self.incident.gate.reason == reason  # the feed's last line, on the read gate
            self.say("needs-human", "left alone, and flagged for a person" if said else reason)
            self.tell("needs-human", reason, f"incidents {self.id}")

    def propose(self, attempt: Attempt) -> None:
        if self.incident.state != "proposed":
            self._hand_over(state="proposed", reason=attempt.reason)
            command = f"approve {self.id} --attempt {attempt.number}"
            self.say("proposed", f"a fix waits for approval: {attempt.reason}")
            self.tell("proposed", attempt.reason, command, about=str(attempt.number))

    def _hand_over(self, **changes: Any) -> None:
        self.update(request=None, escalated_at=self.incident.escalated_at or time.time(), **changes)

    def tell(self, notice: Notice, reason: str, command: str, about: str = "") -> None:
        """Once for an incident, however often it crashes; again only if it recurs a day later."""
        settings, incident, key = self.desk.config.notify, self.incident, notice + about
        if not (settings.urls or settings.command) or notice not in settings.on:
            return
        if time.time() - incident.told.get(key, 0) < DAY:
            return
        self.update(told=incident.told | {key: time.time()})
        crash = incident.crash
        place = f" at {crash.file}:{crash.line}" if crash.file and crash.line else ""
        message = Message(
            event=notice,
            incident=self.id,
            service=self.service,
            crash=crash.headline + place,
            reason=redact(reason, self.secrets),
            command=f"mendd -c {shlex.quote(str(self.desk.home.config))} {command}",
        )
        self.desk.notifier.tell(message)
