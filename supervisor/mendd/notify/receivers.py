"""Where notices go: each configured URL, and the command hook."""

import asyncio
import hashlib
import re
from pathlib import Path

from msgspec import Struct

from mendd.base.worker import WorkerFailed, call_worker
from mendd.config.model import Command, Notify
from mendd.notify.hook import run_hook
from mendd.notify.message import Message, for_people

MOST_WORKERS = 8
BATCH = 10  # messages for one worker, since it takes a second to start


class Receiver(Struct, frozen=True):
    key: str  # safe to store
    name: str  # safe to show
    url: str = ""
    command: Command = ""


def receivers_of(settings: Notify) -> list[Receiver]:
    receivers = []
    for url in dict.fromkeys(settings.urls):
        # Only the scheme is shown: for many services, even the host is a token.
        scheme = re.match(r"[a-zA-Z][a-zA-Z\d+]{1,15}://", url)
        name = f"notify.urls entry {settings.urls.index(url) + 1}"
        key = hashlib.sha256(url.encode()).hexdigest()[:8]
        receivers.append(Receiver(key, f"{name} ({scheme[0]}…)" if scheme else name, url))
    if settings.command:
        receivers.append(Receiver("command", "notify.command", command=settings.command))
    return receivers


class Sender:
    def __init__(self, cwd: Path, timeout: float) -> None:
        self._cwd, self._timeout = cwd, timeout
        self._workers = asyncio.Semaphore(MOST_WORKERS)

    async def send(self, receiver: Receiver, messages: list[Message]) -> list[str]:
        """Try the first few of `messages`. For each one tried: what went wrong, or ""."""
        if receiver.command:
            return [await run_hook(receiver.command, messages[0], self._cwd, self._timeout)]
        batch = [for_people(message) for message in messages[:BATCH]]
        request, limit = {"url": receiver.url, "messages": batch}, self._timeout * len(batch)
        try:
            async with self._workers:
                return list(await call_worker("mendd.notify.worker", request, limit))
        except WorkerFailed:  # its last words could hold the URL
            return [f"the sender died, or took more than {limit:g} s"] * len(batch)
