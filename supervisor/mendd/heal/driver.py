"""The thin shell around `transitions`: it commits each step, and performs its effects."""

import time
from collections.abc import Callable, Iterable

from mendd.heal import events
from mendd.heal.events import Effect, Event
from mendd.heal.transitions import step
from mendd.notify import Message
from mendd.protocol import telling
from mendd.store import approvals, figures
from mendd.store.feed import Feed
from mendd.store.incident import Incident
from mendd.store.journal import Journal
from mendd.store.precedents import Precedents


class Driver:
    def __init__(
        self,
        journal: Journal,
        precedents: Precedents,
        feed: Feed,
        tell: Callable[[Message], None],
        command: str,
    ) -> None:
        """`command` is how a person runs mendd on this project."""
        self.journal, self.precedents, self.feed = journal, precedents, feed
        self._tell, self.command = tell, command
        # Hears of each effect once it is committed. The healer acts on `Mend` and `Revert`.
        self.listener: Callable[[Incident, Effect], None] = lambda incident, effect: None

    def send(self, incident: int | Incident, event: Event) -> Incident:
        """Written before it is done or said. An incident that is given whole is a new one."""
        return self.send_all([(incident, event)])[0]

    def send_all(self, sent: Iterable[tuple[int | Incident, Event]]) -> list[Incident]:
        """In one transaction."""
        journal, steps = self.journal, []
        with journal.store.transaction():
            for which, event in sent:
                old = journal.incident(which) if isinstance(which, int) else journal.open(which)
                new, effects = step(old, event, time.time())
                journal.save(new, was=old)
                if isinstance(event, events.Seen) and event.survived:
                    figures.count_survived(journal.store, new.service, event.unit, event.times)
                elif isinstance(event, events.Seen):
                    journal.count_crash(new.id)
                for effect in effects:
                    self._store(new, effect)
                steps.append((new, effects))
        for incident, effects in steps:
            for effect in effects:
                if isinstance(effect, events.Say):
                    self.feed.add(effect.kind, effect.text, incident.service, incident.id)
                self.listener(incident, effect)
        return [incident for incident, _ in steps]

    def _store(self, incident: Incident, effect: Effect) -> None:
        match effect:
            case events.Learn(lessons):
                for lesson in lessons:
                    self.precedents.add(lesson)
            case events.Retract(ids, why, by):
                for id in ids:
                    self.precedents.retract(id, why, by)
            case events.Score(ids, won):
                for id in ids:
                    self.precedents.record(id, won=won)
            case events.Vouch():
                self._vouch(incident, effect)
            case events.Tell():
                self._tell(self._message(incident, effect))

    def _vouch(self, incident: Incident, effect: events.Vouch) -> None:
        for each in (each for each in effect.attempt.steps if each.choice):
            if not effect.by:
                approvals.revoke(self.journal.store, incident.service, each.change)
                continue
            approval = approvals.Approval(
                service=incident.service,
                change=each.change,
                decides=each.decides,
                diff=effect.attempt.diff,
                by=effect.by,
                at=time.time(),
                incident=incident.id,
            )
            approvals.grant(self.journal.store, approval)

    def _message(self, incident: Incident, told: events.Tell) -> Message:
        crash = incident.crash
        return Message(
            event=told.notice,
            incident=incident.id,
            service=incident.service,
            crash=crash.headline + telling.place(crash),
            reason=told.reason,
            command=f"{self.command} {told.command}",
            changed=tuple(telling.changes(incident.changed, crash, most=3)),
        )
