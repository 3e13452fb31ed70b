"""The rules' part in healing: they refuse drafts, advise the model, and grow from what is kept.

The daemon imports this at its start, so the rules themselves are imported only once there are any.
"""

import asyncio
import contextlib
from pathlib import Path

from mendd.base.tasks import Tasks
from mendd.config.model import Service
from mendd.config.secrets import secrets_of
from mendd.draft.types import Draft, Site
from mendd.errors import MenddError
from mendd.heal.counsel import Counsel
from mendd.heal.desk import Desk
from mendd.learn.corrections import MISTAKES, correction_of
from mendd.store.database import Store

MOST_GUIDANCE = 12
_MOST_REASONS = 4
_ANY_WORK = (
    "SELECT (SELECT count(*) > 1 FROM attempts WHERE outcome = 'kept')"
    " OR EXISTS (SELECT 1 FROM attempts WHERE outcome IN (?, ?, ?, ?))"
    " OR EXISTS (SELECT 1 FROM mirrored WHERE kind = 'rule')"
)


class Rulebook(Counsel):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._tasks = Tasks()
        self._due = self._closed = False
        self._idle = asyncio.Event()
        self._idle.set()
        self._problems: set[str] = set()

    def objection(self, service: Service, draft: Draft) -> str:
        if not self._desk.home.rules.exists():
            return ""
        from mendd.learn.rules import drafting, load_rules

        path = Path(service.cwd, draft.file)
        return drafting.objection(load_rules(self._desk.home), service.name, path, draft)

    def guidance(self, service: Service, site: Site) -> list[str]:
        reasons, advice = self._reasons(service.name, site), []
        if self._desk.home.rules.exists():
            from mendd.learn.rules import drafting, load_rules

            advice = drafting.advice(load_rules(self._desk.home), service, site)
        return [*advice[: MOST_GUIDANCE - len(reasons)], *reasons]

    def changed(self) -> None:
        self._due = True
        if self._idle.is_set() and not self._closed and self._desk.journal.store.path:
            self._idle.clear()
            self._tasks.start("rules", self._keep_up())

    async def close(self) -> None:
        """A thread cannot be cancelled, so this waits for it."""
        self._closed = True
        await self._idle.wait()

    def _reasons(self, service: str, site: Site) -> list[str]:
        """What people said when they turned down a fix for this kind of error, newest first."""
        journal, said = self._desk.journal, []
        for attempt in reversed(journal.with_outcome("rejected", "undone")[-200:]):
            correction = correction_of(journal, attempt)
            if correction.reason and attempt.steps[-1].crash.type == site.crash.type:
                said.append((correction.service != service, correction.reason))
        reasons = dict.fromkeys(reason for _, reason in sorted(said, key=lambda pair: pair[0]))
        return [f"A fix for this kind of error was turned down: {r}" for r in reasons][
            :_MOST_REASONS
        ]

    async def _keep_up(self) -> None:
        desk = self._desk
        try:
            while self._due and not self._closed:
                self._due = False
                if desk.home.rules.exists() or desk.journal.store.value(_ANY_WORK, *MISTAKES):
                    self._report(*await asyncio.to_thread(self._refresh))
                    desk.bank.poke()
        except (MenddError, OSError) as error:
            self._report([], [f"the rules are not up to date: {error}"])
        finally:
            self._idle.set()

    def _refresh(self) -> tuple[list[str], list[str]]:
        from mendd.learn.rules.refresh import refresh

        home = self._desk.home
        with contextlib.closing(Store(home.database)) as store:  # a connection serves one thread
            return refresh(home, store, secrets_of(self._desk.config))

    def _report(self, news: list[str], problems: list[str]) -> None:
        for text in news:
            self._desk.feed.add("rule", text)
        for text in (each for each in problems if each not in self._problems):
            self._desk.feed.add("problem", text)
        self._problems = set(problems)
