"""Running a service's `test` and `exercise`, before a patch and after it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from mendd.base.redact import redact
from mendd.base.text import one_line, plain
from mendd.config.model import Service
from mendd.heal import editable
from mendd.heal.case import Case, secrets_for
from mendd.heal.events import Event, Failed, Inconclusive, Provoked, Tested
from mendd.heal.evidence import shows_fault
from mendd.process.keeper_client import Report
from mendd.process.launch import command_launch
from mendd.process.narration import exit_words
from mendd.process.unit import Unit
from mendd.rehearsal.isolation import Unavailable, run_with_files

Name = Literal["test", "exercise"]
_DYING = 2  # seconds that a service may take to exit, once `exercise` has crashed it


async def verdict_of(case: Case, name: Name) -> Event | None:
    """On the patched code. None if the command passes, or the service has none."""
    if not getattr(case.spec, name):
        return None
    return _verdict(case, name, await _run(case.unit, name))


async def test_apart(case: Case) -> Event | None:
    """Run `test` on the draft before any file changes, where the kernel can show it other files."""
    assert case.spec.test
    files = case.files_of(case.attempt)
    ran = await run_with_files(case.unit, case.spec.test, files, seconds=case.spec.test_timeout)
    if isinstance(ran, Unavailable):
        return None
    report = (
        None if ran.status is None else Report("exited", 0, status=ran.status, output=ran.output)
    )
    if not (verdict := _verdict(case, "test", report)):
        case.send(Tested())
    return verdict


async def failure_of(unit: Unit, name: Name) -> str:
    """Outside any incident. Nothing if the command passes."""
    return problem_in(unit.spec, name, await _run(unit, name))


def problem_in(spec: Service, name: str, report: Report | None) -> str:
    if report is None:
        return f"`{name}` did not finish within {spec.test_timeout:g} s"
    if report.status == 0:
        return ""
    said = report.error or one_line(_printed(spec, report)[-16_000:].strip().rpartition("\n")[2])
    how = "could not be run" if _did_not_run(report) else f"failed ({exit_words(report.status)})"
    return f"`{name}` {how}: {said}".removesuffix(": ")


def _did_not_run(report: Report) -> bool:
    return bool(report.error) or report.status in (126, 127)


def _verdict(case: Case, name: Name, report: Report | None) -> Event | None:
    if not (reason := problem_in(case.spec, name, report)):
        return None
    if report is None or _did_not_run(report):
        return Inconclusive(reason) if report else Failed(reason)
    crash = editable.crash_in(case.spec, report.output, report.status, case.tree).crash
    return Failed(reason, crash, uncovered_by=f"`{name}`")


async def provoke(case: Case, hear_out: Callable[[Unit], Awaitable[None]]) -> Provoked:
    """On the unpatched code. A command that passes there, or fails otherwise, can judge nothing."""
    failed = []
    if case.spec.test and _met_fault(case, await _run(case.unit, "test")):
        failed.append("`test`")
    if case.spec.exercise:
        met = await _exercise_meets_fault(case, hear_out)
        failed += ["`exercise`"] * met
    return Provoked(" and ".join(failed))


async def _exercise_meets_fault(case: Case, hear_out: Callable[[Unit], Awaitable[None]]) -> bool:
    """The fault may show in the command's output, or in the service while the command runs."""

    async def sightings() -> int:
        await hear_out(case.unit)
        return case.incident.count

    steady = await _is_steady(case)
    began = time.monotonic()
    before, report = await sightings(), await _run(case.unit, "exercise")
    if not (steady and report and report.status) or _met_fault(case, report):
        return _met_fault(case, report)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DYING):
            await case.unit.until(lambda state: state.run != steady or not state.alive)
    if (during := await sightings()) == before or not case.incident.survived:
        return during > before
    await asyncio.sleep(2 * (time.monotonic() - began))  # Other traffic may be what meets it.
    return await sightings() == during and not case.incident.printed_only


async def _is_steady(case: Case) -> int | None:
    """The service's run, once it has lasted well beyond where it would have crashed unprovoked."""
    unit, spec = case.unit, case.spec
    enough = 0 if case.incident.survived else min(spec.window, 2 * case.incident.lasted + 1)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(spec.start_timeout):
            await unit.until(lambda state: state.phase not in ("starting", "backoff"))
    if (state := unit.state).phase != "running":
        return None
    try:
        async with asyncio.timeout(state.began + enough - time.monotonic()):
            await unit.until(lambda now: now.run != state.run or now.phase != "running")
    except TimeoutError:
        return state.run
    return None


def _met_fault(case: Case, report: Report | None) -> bool:
    if not report or not report.status:
        return False
    return shows_fault(_printed(case.spec, report), case.attempt.steps[0].crash)


async def _run(unit: Unit, name: Name) -> Report | None:
    launch = command_launch(unit.spec, unit.replica, getattr(unit.spec, name))
    return await unit.keeper.run(launch, unit.spec.test_timeout)


def _printed(spec: Service, report: Report) -> str:
    return redact(plain(report.output.decode(errors="replace")), secrets_for(spec))
