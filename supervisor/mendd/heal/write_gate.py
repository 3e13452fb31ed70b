"""The write gate: no proof, no memory.

A patch holds if `test` passes and the service then stays up and healthy for its window, or is a
job and succeeds. That it held is not yet evidence that it mended anything: see `evidence`.
"""

import asyncio
import contextlib
import os
import time
from typing import Literal, NamedTuple

from mendd.base.redact import redact
from mendd.base.text import one_line
from mendd.config.model import Command
from mendd.crash.model import Crash
from mendd.heal import leads, scene, witness
from mendd.heal.desk import Case, launch_of
from mendd.heal.files import Changed
from mendd.heal.trial import Trial, may_run
from mendd.process import health
from mendd.process.launch import command_launch
from mendd.process.lifecycle import Exit, State
from mendd.process.narration import exit_words
from mendd.store.incident import Attempt


class Result(NamedTuple):
    # Only `failed` counts against the patch.
    verdict: Literal["held", "failed", "inconclusive", "interrupted", "stale"]
    reason: str
    crash: Crash | None = None


async def judge(trial: Trial) -> Result:
    if trial.run is None:  # else a daemon that died has done this much
        if failure := await _apply_and_test(trial):
            return failure
        if not (trial.run_since_edit() or may_run(trial.unit)):
            return Result("interrupted", "the service may no longer be run")
        if not evidence(trial.case, trial.attempt):
            witness.engage(trial.case, trial.attempt)
        trial.start()
    return await _watch(trial)


def evidence(case: Case, attempt: Attempt) -> str:
    """What shows that a patch which holds has mended the crash, rather than not met it again."""
    incident, attempt = case.incident, case.journal.reread(attempt)
    like_for_like = not incident.held_since and incident.launch == launch_of(case.spec)
    if incident.lasted < case.spec.window and like_for_like:
        return f"it crashed after {incident.lasted:.1f} s unpatched, and held when patched"
    if attempt.failed_before:
        return f"{attempt.failed_before} failed before the fix and passed after it"
    return witness.EVIDENCE if attempt.witnessed else ""


async def _apply_and_test(trial: Trial) -> Result | None:
    spec = trial.case.spec
    commands = {n: c for n, c in (("`test`", spec.test), ("`exercise`", spec.exercise)) if c}
    if not (trial.intact() if trial.by_person else leads.stands_on_disk(trial.case, trial.attempt)):
        return Result("stale", "the file has changed since the draft")
    if leads.outdated(trial.case, trial.attempt) or leads.lacks_approval(trial.case, trial.attempt):
        return Result("interrupted", "memory or the configuration has changed")
    if not trial.by_person and not evidence(trial.case, trial.attempt):
        failed = [name for name, command in commands.items() if await _fails(trial, command)]
        trial.revise(failed_before=" and ".join(failed))
    try:
        await trial.apply()
    except Changed as error:
        return Result("stale", str(error))
    except OSError as error:
        return Result("inconclusive", f"the fix could not be written: {error.strerror}")
    if spec.test and (failure := await _fails(trial, spec.test)):
        return failure._replace(reason=f"`test` {failure.reason}")
    if spec.test:
        trial.case.say("tested", "`test` passed")
    return None


async def _fails(trial: Trial, command: Command) -> Result | None:
    case, unit = trial.case, trial.unit
    launch = command_launch(case.spec, unit.replica, command)
    report = await unit.keeper.run(launch, case.spec.test_timeout)
    if report is None:
        return Result("failed", f"did not finish within {case.spec.test_timeout:g} s")
    if report.status == 0:
        return None
    output = redact(report.output[-16_000:].decode(errors="replace"), case.secrets)
    said = report.error or one_line(output.strip().rpartition("\n")[2])
    if report.error or report.status in (126, 127):
        return Result("inconclusive", f"could not be run: {said}")
    crash = scene.crash_in(report.output, report.status, case.spec.cwd, case.tree, case.secrets)
    return Result(
        "failed", f"failed ({exit_words(report.status)}): {said}".removesuffix(": "), crash
    )


async def _watch(trial: Trial) -> Result:
    case, unit, run = trial.case, trial.unit, trial.run or 0
    spec = case.spec
    to_its_end = bool(spec.job or spec.schedule)

    def over(state: State) -> bool:
        return bool(trial.spoiled or (state.last and state.last.run >= run))

    state = await unit.until(lambda s: over(s) or s.run == run or "depends_on" in unit.holds)
    if state.run < run:
        return Result("interrupted", "what it depends on is no longer ready")
    state = await unit.until(lambda s: over(s) or s.phase == "running")
    if not over(state):
        left = spec.window - (0 if spec.ready else time.monotonic() - state.began)
        goals = ["succeed"] * spec.is_job + [f"stay up for {spec.window:g} s"] * (not to_its_end)
        goal = " or ".join(goals) or "succeed"
        case.update(
            reason=f"it must {goal}", window_ends_at=None if to_its_end else time.time() + left
        )
        case.say("trial", f"on trial: it must {goal}")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if to_its_end else left):
                state = await unit.until(over)
    if not over(state):
        failure = await _exercise(trial) or await _unhealthy(trial)
        if await _still_up(trial, run) and not trial.spoiled:
            return failure or Result("held", f"it stayed up for {spec.window:g} s")
        state = await unit.until(over)
    if trial.spoiled or not state.last:
        return Result("failed", trial.spoiled)
    result = _by_its_end(trial, state.last)
    return (await _exercise(trial) if result.verdict == "held" else None) or result


async def _exercise(trial: Trial) -> Result | None:
    """Provoke the fault. It may need the service, so this comes after the restart."""
    command = trial.case.spec.exercise
    if not command or not (failure := await _fails(trial, command)):
        return None
    return failure._replace(reason=f"`exercise` {failure.reason}")


async def _unhealthy(trial: Trial) -> Result | None:
    """A last look, since the window can be shorter than the checks take to give up."""
    for check in (trial.unit.spec.ready, trial.unit.spec.live):
        if check is None or (check.log and check is trial.unit.spec.ready):
            continue
        for _ in range(check.failures):
            if not (problem := await health.probe(trial.unit, check)):
                break
            await asyncio.sleep(0.2)
        else:
            return Result("failed", f"it stayed up, but is unhealthy: {problem}")
    return None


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


def _by_its_end(trial: Trial, last: Exit) -> Result:
    spec, crash = trial.case.spec, trial.crash
    if last.run != trial.run or last.ending == "asked":
        return Result("interrupted", "it was stopped or restarted")
    if last.ending == "unhealthy":
        return Result("failed", f"it was {last.reason}")
    if last.ending == "succeeded":
        serves = spec.restart == "always" or spec.ready or spec.live or spec.job is False
        if serves and not (spec.job or spec.schedule) and last.lasted < spec.window:
            return Result(
                "failed", f"it exited after {last.lasted:.1f} s, and should have stayed up"
            )
        return Result("held", "it ran to a successful end")
    how = crash.headline if crash else exit_words(last.status)
    if (
        crash
        and crash.cause == "environment"
        and not leads.caused_by(trial.case, trial.attempt, crash)
    ):
        return Result("inconclusive", f"its environment failed it: {crash.explanation}", crash)
    return Result("failed", f"it crashed after {last.lasted:.1f} s: {how}", crash)
