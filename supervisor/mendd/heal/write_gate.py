"""The write gate: a fix is kept only if the service then holds.

It holds if `test` passes and the service stays up and healthy for its window, or is a job and
succeeds. That is not yet proof that it mended anything: see `evidence`.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from mendd.config.model import Memory, Service
from mendd.heal import blame, commands, events, targets
from mendd.heal.events import Event, Failed, Held, Inconclusive, Interrupted, Outdated
from mendd.heal.files import Changed
from mendd.heal.trial import Trial
from mendd.process import health, rolling
from mendd.process.lifecycle import Exit, State
from mendd.process.narration import exit_words
from mendd.process.unit import Unit


async def judge(trial: Trial, hear_out: Callable[[Unit], Awaitable[None]]) -> Event:
    """Apply, test, restart and watch. A daemon that died may have done all but the last.

    `hear_out` brings in every error that a replica has reported or printed so far.
    """
    if trial.run is None:
        if verdict := await _apply_and_test(trial):
            return verdict
        if not trial.can_start:
            return Interrupted("the service may no longer be run")
        if verdict := await _start(trial):
            return verdict
    verdict = await _watch(trial)
    await hear_out(trial.unit)
    return verdict


def final(trial: Trial, verdict: Event, memory: Memory) -> Event:
    """A verdict is about bytes: it counts only if the service ran these files, and still does."""
    case, attempt = trial.case, trial.case.attempt
    if why := targets.outdated(case, attempt):
        return Outdated(why)
    is_verdict = isinstance(verdict, Held | Failed | events.BesideThePoint)
    if is_verdict and attempt.outcome == "trial" and not trial.remedy.in_place():
        return Interrupted("the file was edited during its trial")
    if isinstance(verdict, Held) and trial.spoiled:  # It may have failed while it was weighed.
        return trial.spoiled
    if isinstance(verdict, Held) and trial.crash:
        return Failed(f"it crashed as its window ended: {trial.crash.headline}")
    if isinstance(verdict, Failed):
        uncovered, has_precedent = targets.next_in_chain(case, verdict.uncovered, memory)
        return replace(verdict, uncovered=uncovered, has_precedent=has_precedent)
    return verdict


async def _apply_and_test(trial: Trial) -> Event | None:
    case = trial.case
    if not trial.remedy.fits():
        return Outdated("the file has changed since the draft")
    if why := targets.outdated(case, case.attempt):
        return Outdated(why)
    if case.spec.test and not case.attempt.by_person and not case.attempt.tested:
        if verdict := await commands.test_apart(case):
            return verdict
        if why := targets.outdated(case, case.attempt):
            return Outdated(why)
    try:
        await trial.apply()
    except Changed as error:
        return Outdated(str(error))
    except OSError as error:
        return Inconclusive(f"the fix could not be written: {error.strerror}")
    if case.spec.test and not case.attempt.tested:
        if verdict := await commands.verdict_of(case, "test"):
            return verdict
        case.say("tested", "`test` passed")
    return Outdated(why) if (why := targets.outdated(case, case.attempt)) else None


async def _start(trial: Trial) -> Failed | None:
    """A run that has picked up a person's edit by itself serves as its trial."""
    case, unit = trial.case, trial.unit
    has_it = trial.is_in(unit.state)
    reloads = case.incident.survived and unit.spec.reload_signal and rolling.signal_will_do(unit)
    case.send(events.Starting(unit.state.run + (not has_it and not reloads)))
    if not has_it and not reloads:
        unit.send("restart")
    trial.until_start.close()
    problem = reloads and not has_it and await rolling.renew(unit)
    return Failed(f"it {problem}", trial.crash) if problem else None


async def _watch(trial: Trial) -> Event:
    case, unit, run = trial.case, trial.unit, trial.run or 0
    spec = case.spec
    to_its_end = bool(spec.job or spec.schedule)

    def over(state: State) -> bool:
        return bool(trial.spoiled or (state.last and state.last.run >= run))

    state = await unit.until(lambda s: over(s) or s.run == run or "depends_on" in unit.holds)
    if state.run < run:
        return Interrupted("what it depends on is no longer ready")
    state = await unit.until(lambda s: over(s) or s.phase == "running")
    if not over(state):
        left = spec.window - (0 if spec.ready else time.monotonic() - state.loaded)
        goals = ["succeed"] * spec.is_job + [f"stay up for {spec.window:g} s"] * (not to_its_end)
        until = None if to_its_end else time.time() + left
        case.send(events.Watching(" or ".join(goals) or "succeed", until))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if to_its_end else left):
                state = await unit.until(over)
    if not over(state):
        # `exercise` may need the service, so it comes after the restart.
        failure = await commands.verdict_of(case, "exercise")
        failure = failure or (Failed(problem) if (problem := await unhealthy(unit)) else None)
        if await _still_up(trial, run) and not trial.spoiled:
            return failure or Held(f"it stayed up for {spec.window:g} s")
        state = await unit.until(over)
    if trial.spoiled or not state.last:
        return trial.spoiled or Interrupted("its run was lost")
    verdict = _by_its_end(trial, state.last)
    return (isinstance(verdict, Held) and await commands.verdict_of(case, "exercise")) or verdict


async def unhealthy(unit: Unit) -> str:
    """A last look, since the window can be shorter than the checks take to give up."""
    spec = unit.spec
    for check in filter(
        None, (spec.ready if spec.ready and spec.ready.is_polled else None, spec.live)
    ):
        for _ in range(check.failures):
            if not (problem := await health.probe(unit, check)):
                break
            await asyncio.sleep(0.2)
        else:
            return f"it stayed up, but is unhealthy: {problem}"
    return ""


def ended_early(spec: Service, last: Exit) -> str:
    """Says so if a run that exited well should have gone on serving."""
    serves = spec.restart == "always" or spec.ready or spec.live or spec.job is False
    is_early = serves and not (spec.job or spec.schedule) and last.lasted < spec.window
    return f"it exited after {last.lasted:.1f} s, and should have stayed up" if is_early else ""


async def _still_up(trial: Trial, run: int) -> bool:
    """Its exit is reported only once its children have gone, so ask about the process itself."""
    await trial.unit.keeper.sync()
    state = trial.unit.state
    if state.run != run or state.phase != "running" or not state.pid:
        return False
    try:
        os.getpgid(state.pid)
    except ProcessLookupError:
        return False
    return True


def _by_its_end(trial: Trial, last: Exit) -> Event:
    case, spec, crash = trial.case, trial.case.spec, trial.crash
    if last.run != trial.run or last.ending == "asked":
        return Interrupted("it was stopped or restarted")
    if last.ending == "unhealthy":
        return Failed(f"it was {last.reason}")
    if last.ending == "succeeded":
        early = ended_early(spec, last)
        return Failed(early) if early else Held("it ran to a successful end")
    if (
        crash
        and crash.cause == "environment"
        and not blame.caused_by(crash, case.attempt, case.text)
    ):
        return Inconclusive(f"its environment failed it: {crash.explanation}")
    how = crash.headline if crash else exit_words(last.status)
    return Failed(f"it crashed after {last.lasted:.1f} s: {how}", crash)
