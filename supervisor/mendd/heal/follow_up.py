"""What waits on a service once no flow runs: its recovery, late evidence, its other replicas."""

import asyncio
import time

from mendd.heal import events, learning
from mendd.heal.case import Case
from mendd.heal.flow import Flow
from mendd.heal.targets import moved
from mendd.heal.transitions import allows
from mendd.process.lifecycle import State
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit


async def next_good_run(unit: Unit, after: int) -> tuple[int, float]:
    """The number and the start of the next run that holds, the present one included."""
    while True:
        after = max(after + 1, unit.state.run + (0 if unit.state.alive else 1))
        if (began := await holds(unit, after)) is not None:
            return after, began


async def holds(unit: Unit, run: int, since: float = 0) -> float | None:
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


def ran_well(case: Case, began: float) -> events.RanWell:
    with_edit = any(not case.tree.changed_since(file, began) for file in case.edited_files())
    with_edit = with_edit and not case.relinked_since(began)
    return events.RanWell(case.spec.window, bool(moved(case)), with_edit)


async def prove(case: Case, flow: Flow) -> None:
    """Look again for evidence of a fix that was kept without any."""
    if allows(case.incident, events.Proven):
        proof = await learning.evidence_for(case, flow.workers)
        lessons = await learning.lessons(case, proof, flow.config().memory, flow.workers)
        if allows(case.incident, events.Proven):
            case.send(events.Proven(proof, lessons))
        flow.workers.release()


async def bring_replicas_along(case: Case, supervisor: Supervisor) -> None:
    """They take up a kept fix one at a time."""

    def is_behind(loaded: float) -> bool:
        edited = any(case.tree.changed_since(file, loaded) for file in case.attempt.files)
        return edited or case.relinked_since(loaded)

    behind = [unit for unit in case.units if is_behind(unit.state.loaded)]
    if len(case.units) > 1 and (problem := await supervisor.roll(behind)):
        case.say("problem", f"not every replica has taken up the fix: {problem}")
