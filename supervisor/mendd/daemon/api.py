"""The operations of the control socket. docs/protocol.md describes each."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from mendd import __version__
from mendd.base.text import plain
from mendd.daemon import housekeeping, stories
from mendd.daemon.commands import Commands
from mendd.daemon.status import status
from mendd.heal.decisions import Decisions
from mendd.learn.report.figures import MOST_WEEKS, Report, report_from
from mendd.process import log_reader
from mendd.process.launch import log_path
from mendd.protocol.server import Handler
from mendd.store.feed import Entry, history

if TYPE_CHECKING:
    from mendd.daemon.main import Daemon

Count = Annotated[int, Meta(ge=0, le=100_000)]
Id = Annotated[int, Meta(ge=0, le=2**62)]

_BACKLOG = 10_000  # feed entries that wait for one client before it is cut off
_LONGEST_LINE = 2000  # characters of a log line that a viewer is sent


def handlers(daemon: "Daemon") -> dict[str, Handler]:
    queries, commands, decisions = Queries(daemon), Commands(daemon), Decisions(daemon.healer)

    def down() -> None:
        daemon.supervisor.intent.clear()
        daemon.shut_down()

    async def consolidate(dry_run: bool = False) -> dict[str, Any]:
        return await housekeeping.consolidate(daemon.desk, dry_run)

    return {
        "ping": lambda: {"pid": os.getpid(), "version": __version__},
        "status": queries.status,
        "reload": daemon.reload,
        "upgrade": daemon.step_down,
        "down": down,
        "start": commands.start,
        "stop": commands.stop,
        "restart": commands.restart,
        "signal": commands.signal,
        "log-files": queries.log_files,
        "logs": queries.logs,
        "feed": queries.feed,
        "follow": queries.follow,
        "incidents": queries.incidents,
        "incident": queries.incident,
        "diff": queries.diff,
        "precedents": queries.precedents,
        "report": queries.report,
        "consolidate": consolidate,
        "memory-changed": daemon.healer.memory_changed,
        "approve": decisions.approve,
        "ask-model": decisions.ask_model,
        "reject": decisions.reject,
        "dismiss": decisions.dismiss,
        "confirm": decisions.confirm,
        "undo": decisions.undo,
    }


class Queries:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon, self._desk = daemon, daemon.desk

    async def status(self, fresh: bool = False) -> dict[str, Any]:
        return await status(self._daemon, fresh=fresh)

    def log_files(self, names: list[str]) -> dict[str, str]:
        units = self._daemon.supervisor.select(names)
        return {u.name: str(log_path(u.spec, u.replica, self._desk.home)) for u in units}

    async def logs(
        self, name: str, cursor: tuple[Id, Id] | None = None, lines: Count = 500
    ) -> dict[str, Any]:
        unit = self._daemon.supervisor.select([name])[0]
        path = log_path(unit.spec, unit.replica, self._desk.home)
        data, cursor, skipped = await asyncio.to_thread(log_reader.read_from, path, cursor, lines)
        text = plain(data.decode(errors="replace")).removesuffix("\n")
        shown = [line[:_LONGEST_LINE] for line in text.split("\n")] if data else []
        return {"lines": shown, "cursor": cursor, "skipped": skipped}

    def feed(self, limit: Count = 100, after: Id = 0) -> list[Entry]:
        self._desk.feed.flush()
        return history(self._daemon.store, limit, after=after)

    async def follow(self, limit: Count = 100, after: Id = 0) -> AsyncIterator[list[Entry]]:
        """The history, then each new entry as it happens."""
        waiting, arrived = self.feed(limit, after), asyncio.Event()

        def listener(entry: Entry) -> None:
            if len(waiting) <= limit + _BACKLOG:
                waiting.append(entry)
            arrived.set()

        def take() -> list[Entry]:
            """So that no variable here holds a long history while a slow client reads it."""
            nonlocal waiting
            batch, waiting = waiting, []
            arrived.clear()
            return batch

        self._desk.feed.listeners.append(listener)
        try:
            while len(waiting) <= limit + _BACKLOG:
                yield take()
                await arrived.wait()
        finally:
            self._desk.feed.listeners.remove(listener)

    async def incidents(
        self, states: tuple[str, ...] = (), limit: Count | None = None
    ) -> list[dict[str, Any]]:
        found = []
        for id in self._desk.journal.ids(*states[:10], limit=limit):
            found.append(stories.summary(self._desk, self._desk.journal.incident(id)))
            if len(found) % 100 == 0:
                await asyncio.sleep(0)  # A long history must not delay a restart.
        return found

    def incident(self, id: Id) -> dict[str, Any]:
        self._desk.feed.flush()
        return stories.story(self._desk, self._desk.journal.incident(id))

    def diff(self, id: Id, attempt: Id | None = None) -> bytes:
        return stories.patch(self._desk, self._desk.journal.incident(id), attempt)

    async def report(self, weeks: Annotated[int, Meta(ge=1, le=MOST_WEEKS)] = 8) -> Report:
        return await asyncio.to_thread(report_from, self._daemon.store.path, weeks)

    def precedents(self, search: str = "", limit: Count = 200) -> list[dict[str, Any]]:
        store = self._desk.precedents
        found = store.search(search, limit) if search.strip() else store.all(limit)
        return [stories.precedent(self._desk, each) for each in found]
