"""What waits on a service once no flow runs: its recovery, late evidence, its other replicas."""

import asyncio
import time

from mendd.heal import outcomes, witness
from mendd.heal.desk import Case
from mendd.heal.trial import may_run
from mendd.process.lifecycle import State
from mendd.process.unit import Unit


async def close_on_recovery(case: Case) -> None:
    """An incident that no fix could answer ends when its service is well again."""
    unit = case.unit
    while not await _holds(unit, unit.state.run + (0 if unit.state.alive else 1)):
        pass
    incident = case.incident
    rare = incident.crash.cause == "code" and incident.lasted >= unit.spec.window
    if incident.state == "needs-human" and not rare and not incident.sources:
        reason = (
            f"it recovered unpatched from: {incident.crash.explanation or incident.crash.headline}"
        )
        case.update(state="closed", resolution="recovered", reason=reason, ended_at=time.time())
        case.say("recovered", reason)


async def prove_by_witness(case: Case, unit: Unit) -> None:
    """The changed lines have just run. That is evidence if the service outlives them."""
    if await _holds(unit, unit.state.run, since=time.monotonic()):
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


async def _holds(unit: Unit, run: int, since: float = 0) -> bool:
    """Whether this run succeeds, or stays up for its window."""

    def over(state: State) -> bool:
        return state.last is not None and state.last.run >= run

    state = await unit.until(lambda s: over(s) or (s.run == run and s.phase == "running"))
    left = max(state.began, since) + unit.spec.window - time.monotonic()
    try:
        async with asyncio.timeout(None if unit.spec.job or unit.spec.schedule else left):
            state = state if over(state) else await unit.until(over)
    except TimeoutError:
        return unit.state.phase == "running"
    return state.last is not None and state.last.ending == "succeeded"
