"""Readiness and liveness checks."""

import asyncio
import base64
import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

from mendd.config.model import Check
from mendd.process.launch import command_launch, fill
from mendd.process.lifecycle import Unhealthy
from mendd.process.narration import exit_words
from mendd.process.unit import Unit

READY_INTERVAL = 0.2
_LIVE_INTERVAL = 10
_READ = 64 * 1024  # bytes
SETTLE = 1  # seconds that a run must last, where no check can tell that it has come up

_Result = TypeVar("_Result")


async def monitor(unit: Unit) -> None:
    """Check one run for as long as it lasts. The caller cancels this when the run ends."""
    if unit.state.phase == "starting" and (ready := unit.spec.ready):
        if not ready.is_polled:  # The supervisor hears when the service speaks.
            await unit.until(lambda state: state.phase != "starting")
        elif unit.spec.is_blind(ready):
            await asyncio.sleep(SETTLE)
        while ready.is_polled and (problem := await probe(unit, ready)):
            unit.unhealthy = problem
            await asyncio.sleep(ready.interval or READY_INTERVAL)
        unit.unhealthy = ""
        unit.send("ready")
    failures = 0
    while live := unit.spec.live:
        if not live.log:  # A wait for a log line takes the interval itself.
            await asyncio.sleep(live.interval or _LIVE_INTERVAL)
        problem = await probe(unit, live)
        failures = failures + 1 if problem else 0
        unit.unhealthy, unit.last_well = problem, unit.last_well if problem else time.monotonic()
        if failures >= live.failures:
            unit.hung(Unhealthy(f"unhealthy: {problem}"))
            return


async def probe(unit: Unit, check: Check) -> str:
    """What is wrong, or nothing."""
    if check.notify:
        return "" if unit.state.was_ready else "it has not sent READY=1"
    if check.log:
        return await _heartbeat(unit, fill(check.log, unit.replica), check.interval)
    if check.command:
        launch = command_launch(unit.spec, unit.replica, check.command)
        if not (report := await unit.keeper.run(launch, check.timeout)):
            return f"its check gave no answer within {check.timeout:g} s"
        how = report.error or exit_words(report.status)
        return f"its check failed: {how}" if report.status else ""
    address = fill(check.http or f"tcp://{check.tcp}", unit.replica)
    where = urlsplit(address).netloc.rpartition("@")[2]
    try:
        async with asyncio.timeout(check.timeout):
            return await _request(address)
    except TimeoutError:
        return f"{where} gave no answer within {check.timeout:g} s"
    except (OSError, ValueError) as error:
        code = getattr(error, "errno", None) or 0
        return f"{where}: {os.strerror(code) if code > 1 else error}"


async def _heartbeat(unit: Unit, text: str, interval: float | None) -> str:
    unit.printed.discard(text)
    unit.keeper.send("expect", slot=unit.name, text=text)
    await asyncio.sleep(interval := interval or _LIVE_INTERVAL)
    return "" if text in unit.printed else f"it did not print {text!r} within {interval:g} s"


async def _request(address: str) -> str:
    url = urlsplit(address)
    secure = url.scheme == "https"
    reader, writer = await asyncio.open_connection(
        url.hostname, url.port or (443 if secure else 80)
    )
    try:
        if url.scheme == "tcp":
            return ""
        target = quote(f"{url.path or '/'}?{url.query}".removesuffix("?"), safe="/?&=%:@+,;")
        login, _, host = url.netloc.rpartition("@")
        head = [f"GET {target} HTTP/1.1", f"Host: {host}", "User-Agent: mendd", "Connection: close"]
        if login:
            head.append(
                f"Authorization: Basic {base64.b64encode(unquote(login).encode()).decode()}"
            )
        request = "\r\n".join([*head, "", ""]).encode()
        if secure:
            first_line = await _ask_over_tls(reader, writer, url.hostname, request)
        else:
            writer.write(request)
            first_line = await reader.readline()
        status = first_line.split()[1:2]
        with contextlib.suppress(OSError):  # Hanging up at once would fill its log with resets.
            async with asyncio.timeout(0.05):
                while await reader.read(_READ):
                    await asyncio.sleep(0)
        if not status or not status[0].isdigit():
            return f"{host} did not answer in HTTP"
        return "" if int(status[0]) < 400 else f"{host} answered {int(status[0])}"
    finally:
        writer.close()


async def _ask_over_tls(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str | None, request: bytes
) -> bytes:
    """The answer's first line. The daemon's asyncio has no TLS, which would cost it 4 MB."""
    import ssl

    # The question is whether it answers; a certificate seldom names the loopback address.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_hostname=host)

    async def complete(step: Callable[[], _Result]) -> _Result:
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            writer.write(outgoing.read())
            if not incoming.write(await reader.read(_READ)):
                raise ConnectionError("it hung up without an answer")

    await complete(lambda: tls.write(request))
    answer = b""
    while b"\n" not in answer and len(answer) < _READ and (part := await complete(tls.read)):
        answer += part
    return answer.partition(b"\n")[0]
