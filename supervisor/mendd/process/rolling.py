"""Bringing one replica onto new code or settings, and judging whether it came up."""

import asyncio
import contextlib
import os
import re
import signal

from mendd.config.model import Service
from mendd.process import health
from mendd.process.lifecycle import State
from mendd.process.narration import LEFT_BEHIND, exit_words
from mendd.process.unit import Unit

_SETTLE = 1  # seconds that a run must last, where no check can tell that it has come up
_PRELOADS = re.compile(r"--preload|^[^#\n]*preload_app(?!\s*=\s*False)", re.MULTILINE)
_LARGEST_SETTINGS = 256 * 1024  # bytes: a larger file is a program, not a server's settings


async def renew(unit: Unit, *, force: bool) -> str:
    """Restart it, or send its `reload_signal` if that will do. Returns what went wrong."""
    try:  # A replica that may not start again must not be stopped.
        async with asyncio.timeout(unit.spec.start_timeout):
            state = await unit.until(lambda s: not (s.held and s.alive))
    except TimeoutError:
        return f"was left as it is: {', '.join(unit.holds.values())}"
    if not state.wanted:
        return ""
    if force or not (name := unit.spec.reload_signal) or not _signal_will_do(unit):
        unit.send("restart")
        return await came_up(unit, state.run + 1)
    unit.keeper.send("signal", slot=unit.name, signal=signal.Signals[name])
    return await _reloaded(unit, state.run)


async def came_up(unit: Unit, run: int) -> str:
    """What went wrong with this run's start, if anything."""
    spec = unit.spec
    try:
        async with asyncio.timeout(spec.stop_timeout + spec.start_timeout + _SETTLE):
            state = await unit.until(lambda s: _over(s, run) or _running(s, run))
    except TimeoutError:
        why = ", ".join(unit.holds.values()) or unit.unhealthy or unit.state.phase
        return f"has not started yet: {why}"
    if not _over(state, run):
        state = await _within(unit, run, 0 if spec.ready else min(_SETTLE, spec.window))
    return _failure(unit, state, run, "start")


async def _reloaded(unit: Unit, run: int) -> str:
    """A server does not say when it has reloaded, so it must last a moment and pass `ready`."""
    spec, clock = unit.spec, asyncio.get_running_loop().time
    deadline, state = clock() + spec.start_timeout, await _within(unit, run, _SETTLE)
    while not _over(state, run) and spec.ready and spec.ready.is_polled:
        if not (problem := await health.probe(unit, spec.ready)):
            break
        if clock() > deadline:
            return f"is not ready after {spec.reload_signal}: {problem}"
        state = await _within(unit, run, spec.ready.interval or health.READY_INTERVAL)
    if state.last and state.last.run >= run and state.last.ending == "succeeded":
        return f"exited on {spec.reload_signal}"
    return _failure(unit, state, run, "reload")


def _signal_will_do(unit: Unit) -> bool:
    """New workers inherit their parent's folder, its environment and any code that it loaded."""
    state = unit.state
    same = not state.outdated and state.setting == unit.setting()
    return state.phase == "running" and same and not preloads(unit.spec)


def preloads(spec: Service) -> bool:
    """Whether its command, or a file that this names, has the main process load the code."""
    command = spec.command if isinstance(spec.command, str) else " ".join(spec.command)
    command += " " + (os.environ | spec.env).get("GUNICORN_CMD_ARGS", "")
    texts = [command]
    words = re.split(r"""[\s='":]+""", command)
    for name in (*words, *(f"{w.replace('.', '/')}.py" for w in words), "gunicorn.conf.py"):
        with contextlib.suppress(OSError, ValueError):
            path = os.path.join(spec.cwd, name)
            if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SETTINGS:
                with open(path, errors="replace") as file:
                    texts.append(file.read())
    return any(map(_PRELOADS.search, texts))


def _running(state: State, run: int) -> bool:
    return state.run >= run and state.phase == "running"


def _over(state: State, run: int) -> bool:
    return not state.wanted or (state.last is not None and state.last.run >= run)


async def _within(unit: Unit, run: int, seconds: float) -> State:
    """Its state when this run ends, or after `seconds` if it lasts."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await unit.until(lambda state: _over(state, run))
    return unit.state


def _failure(unit: Unit, state: State, run: int, verb: str) -> str:
    if not state.wanted:
        return "was stopped meanwhile"
    if unit.problem == LEFT_BEHIND and not unit.spec.is_job:
        return LEFT_BEHIND
    if not state.last or state.last.run < run or state.last.ending in ("succeeded", "asked"):
        return ""
    if unit.problem.startswith("could not be started"):
        return unit.problem
    why = state.last.reason or exit_words(state.last.status)
    return f"failed to {verb} ({why}). See `mendd logs {unit.name}`"
