import asyncio
import contextlib

import msgspec
import pytest

from mendd.store.bank import link, sync
from mendd.store.bank.messages import Request
from support.bank import Host, ScriptedBank


@pytest.fixture
def server():
    with contextlib.closing(ScriptedBank()) as server:
        yield server


@pytest.fixture
def host(server):
    """Makes hosts that share `server`."""
    with contextlib.ExitStack() as stack:

        def make(**settings):
            host = Host(**{"url": server.url, **settings})
            stack.callback(host.store.close)
            return host

        yield make


@pytest.fixture
def workers(monkeypatch):
    """Runs the worker's code here, which saves a second of imports a call. Lists the calls."""
    from mendd.store.bank import remote

    calls = []

    async def call_worker(module, request, timeout):
        calls.append(request["task"]["type"])
        return msgspec.to_builtins(await remote.answer(msgspec.convert(request, Request)))

    monkeypatch.setattr(link, "call_worker", call_worker)
    return calls


@pytest.fixture
async def running(monkeypatch):
    """Starts a host's long-lived task, with short waits between retries."""
    monkeypatch.setattr(sync, "RETRY_FIRST", 0.02)
    tasks = []
    yield lambda host: tasks.append(asyncio.create_task(host.bank.run()))
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
