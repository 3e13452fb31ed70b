"""Delivery in the background. Each receiver has its own queue, so a dead one holds up no other."""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mendd.base.worker import WorkerFailed, call_worker
from mendd.config.model import Command, Notify
from mendd.notify.hook import run_hook
from mendd.notify.message import Message, for_people

MAX_WAITING = 200  # for each receiver
MAX_WORKERS = 8
BATCH = 10  # messages for one worker, since it takes a second to start

Deliver = Callable[[list[Message]], Awaitable[list[str]]]


@dataclass
class _Lane:
    name: str  # safe to show
    deliver: Deliver
    batch: int
    waiting: deque[Message] = field(default_factory=deque)
    task: asyncio.Task[None] = field(init=False)


class Notifier:
    """Use it from the event loop. `timeout` limits one message; `grace` limits `close`."""

    def __init__(
        self,
        settings: Notify,
        cwd: Path,
        on_problem: Callable[[str], None],
        *,
        timeout: float = 30,
        grace: float = 5,
    ) -> None:
        self.settings = settings
        self._cwd, self._on_problem = cwd, on_problem
        self._timeout, self._grace = timeout, grace
        self._lanes: dict[object, _Lane] = {}
        self._workers = asyncio.Semaphore(MAX_WORKERS)
        self._closed = False

    def send(self, message: Message) -> None:
        """Queue a message for every receiver, and return at once."""
        if self._closed or message.event not in self.settings.on:
            return
        for url in dict.fromkeys(self.settings.urls):
            name = _name_of(url, self.settings.urls.index(url) + 1)
            self._queue(("url", url), _Lane(name, partial(self._post, url), BATCH), message)
        if command := self.settings.command:
            lane = _Lane("notify.command", partial(self._run, command), 1)
            self._queue(("command", command), lane, message)

    async def close(self) -> None:
        """Give what is queued a moment to go out, then end every process."""
        self._closed = True
        lanes = list(self._lanes.values())
        if not lanes:
            return
        try:
            await asyncio.wait([lane.task for lane in lanes], timeout=self._grace)
        finally:
            for lane in lanes:
                if lane.task.cancel():
                    self._on_problem(f"{lane.name}: mendd stopped before every message was sent")
            await asyncio.gather(*(lane.task for lane in lanes), return_exceptions=True)

    def _queue(self, key: object, fresh: _Lane, message: Message) -> None:
        lane = self._lanes.setdefault(key, fresh)
        if lane is fresh:
            lane.task = asyncio.create_task(self._drain(key, lane))
        if len(lane.waiting) < MAX_WAITING:
            lane.waiting.append(message)
        else:
            self._report(lane, message, f"{MAX_WAITING} messages are already waiting")

    async def _drain(self, key: object, lane: _Lane) -> None:
        try:
            while lane.waiting:
                batch = [lane.waiting.popleft() for _ in range(min(lane.batch, len(lane.waiting)))]
                for message, problem in zip(batch, await lane.deliver(batch), strict=True):
                    if problem:
                        self._report(lane, message, problem)
        finally:
            del self._lanes[key]

    async def _post(self, url: str, batch: list[Message]) -> list[str]:
        request = {"url": url, "messages": [for_people(message) for message in batch]}
        limit = self._timeout * len(batch)
        try:
            async with self._workers:
                return list(await call_worker("mendd.notify.worker", request, limit))
        except WorkerFailed:  # its last words could hold the URL
            return [f"the sender died, or took more than {limit:g} s"] * len(batch)

    async def _run(self, command: Command, batch: list[Message]) -> list[str]:
        return [await run_hook(command, message, self._cwd, self._timeout) for message in batch]

    def _report(self, lane: _Lane, message: Message, problem: str) -> None:
        what = f'"{message.event}" for incident {message.incident}'
        self._on_problem(f"{lane.name}: {what} was not sent: {problem}")


def _name_of(url: str, number: int) -> str:
    """Only the scheme is shown: for many services, even the host is a token."""
    scheme = re.match(r"[a-zA-Z][a-zA-Z\d+]{1,15}://", url)
    return f"notify.urls entry {number}" + (f" ({scheme[0]}…)" if scheme else "")
