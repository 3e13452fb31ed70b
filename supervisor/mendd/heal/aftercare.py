"""What waits on a service once no flow runs: its recovery, late evidence, its other replicas."""

import asyncio
import time
from collections.abc import Callable

from mendd.heal import edits, outcomes, witness, write_gate
from mendd.heal.desk import Case, tree_of
from mendd.heal.trial import may_run
from mendd.process.lifecycle import State
from mendd.process.unit import Unit
from mendd.store.incident import Attempt


async def await_recovery(case: Case, mend: Callable[[Case], None]) -> None:
    """Note each run that holds while an incident is open, and is no trial of it."""
    unit, run = case.unit, 0
    while case.is_open and not case.incident.held_since:
        run = max(run + 1, unit.state.run + (0 if unit.state.alive else 1))
        began = await _holds(unit, run)
        if began is not None and case.is_open:
            _recovered(case, began, mend)


def _recovered(case: Case, began: float, mend: Callable[[Case], None]) -> None:
    incident, edited = case.incident, edits.edited_files(case)
    moved = tree_of(case.spec).root != incident.root
    rare = incident.crash.cause == "code" and incident.lasted >= case.spec.window
    if incident.state == "needs-human" and (moved or not incident.sources) and not rare:
        fault = incident.crash.explanation or incident.crash.headline
        reason = f"it recovered unpatched from: {fault}"
        case.update(state="closed", resolution="recovered", reason=reason, ended_at=time.time())
        case.say("recovered", reason)
    elif all(case.tree.changed_since(file, began) for file in edited):
        case.update(held_since=True)  # So a patch that holds has proved nothing by that.
    elif incident.state == "needs-human":  # An edit that failed once deserves another look.
        for attempt in case.journal.attempts(case.id)[-1:]:
            if attempt.outcome == "failed":
                case.journal.revise(attempt, outcome="interrupted")
                mend(case)


async def prove_by_its_end(case: Case, kept: Attempt) -> None:
    """The job that outlasted its window has now succeeded."""
    if evidence := write_gate.evidence(case, kept):
        await outcomes.prove(case, kept, evidence)


async def prove_by_witness(case: Case, unit: Unit) -> None:
    """The changed lines have just run. That is evidence if the service outlives them."""
    if await _holds(unit, unit.state.run, since=time.monotonic()) is not None:
        for attempt in case.journal.attempts(case.id, "kept"):
            await outcomes.prove(case, attempt, witness.EVIDENCE)


async def bring_replicas_along(case: Case) -> None:
    """They take up a kept fix one at a time."""
    files = [file for kept in case.journal.attempts(case.id, "kept") for file in kept.files]
    for unit in case.units:
        on_old_code = any(case.tree.changed_since(file, unit.state.began) for file in files)
        if len(case.units) > 1 and on_old_code and may_run(unit):
            unit.send("restart")
            await unit.until(lambda state: state.phase not in ("stopping", "starting"))


async def _holds(unit: Unit, run: int, since: float = 0) -> float | None:
    """When this run began, if it succeeds or, not being a job, stays up for its window."""

    def over(state: State) -> bool:
        return state.last is not None and state.last.run >= run

    state = await unit.until(lambda s: over(s) or (s.run == run and s.phase == "running"))
    left = max(state.began, since) + unit.spec.window - time.monotonic()
    try:
        async with asyncio.timeout(None if unit.spec.is_job or unit.spec.schedule else left):
            last = (state if over(state) else await unit.until(over)).last
    except TimeoutError:
        return state.began if unit.state.phase == "running" else None
    return last.at - last.lasted if last and last.ending == "succeeded" else None
