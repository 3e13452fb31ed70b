"""Remembering each service's last good run, and telling its incidents what has changed since."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from mendd.base.clock import clock_time
from mendd.base.tasks import Tasks
from mendd.config.model import Service
from mendd.deploy.looks import Looks
from mendd.deploy.snapshots import code_of, differences
from mendd.heal import events, follow_up, write_gate
from mendd.heal.case import tree_of
from mendd.heal.healer import Healer
from mendd.heal.transitions import allows
from mendd.process.lifecycle import Exit, State
from mendd.process.unit import Unit
from mendd.store.database import Store, StoreError
from mendd.store.deployments import GoodRun, good_run, keep_good_run
from mendd.store.incident import OPEN, Incident

_FILE_CLOCK_LAG = 0.02  # seconds by which the kernel may date a file too early
_LOOK_AFTER = 1  # seconds into a run, or a quarter of its window if that is sooner


def ended_early(store: Store, spec: Service, last: Exit) -> str:
    """Whatever stayed up in its last good run is a server, unless it is said to be a job."""
    good = good_run(store, spec.name)
    serves = good and good.stayed_up and spec.job is None and not spec.is_job
    return write_gate.ended_early(replace(spec, job=False) if serves else spec, last)


class GoodRuns:
    def __init__(
        self, healer: Healer, looks: Looks, passes: Callable[[str, float], Awaitable[bool]]
    ) -> None:
        """`passes` is False for a run that began at this time, in a deployment which has failed."""
        self._looks, self._passes = looks, passes
        self._driver, self._journal = healer.driver, healer.driver.journal
        self._tasks = Tasks()

    def watch(self, unit: Unit) -> None:
        """Call it when a replica has read its code anew."""
        self._tasks.start(unit, self._remember_if_good(unit, unit.state))

    async def compare(self, id: int, unit: Unit, began: float) -> None:
        """Tell an incident how what its service runs differs from its last good run.

        `began` is when the run that failed read its code. What it did not run replaces nothing.
        """
        now, _, changed_at, _ = await self._looks.at(unit)
        incident, good = self._journal.incident(id), good_run(self._journal.store, unit.spec.name)
        has_run_it = changed_at + _FILE_CLOCK_LAG < clock_time(began)
        if has_run_it or not incident.code:
            changed = differences(good.snapshot, now) if good else ()
            self._driver.send(id, events.Compared(changed, code_of(now)))

    async def close(self) -> None:
        await self._tasks.close()

    async def _remember_if_good(self, unit: Unit, state: State) -> None:
        """The look comes early in the run, since the next deployment may come at any time."""
        await asyncio.sleep(min(_LOOK_AFTER, unit.spec.window / 4))
        if unit.state.run != state.run or not (unit.state.alive or unit.state.phase == "done"):
            return
        with contextlib.suppress(StoreError):
            snapshot, _, changed_at, _ = await self._looks.at(unit, just_started=True)
            if changed_at > clock_time(state.loaded) or unit.state.outdated:
                return  # That is not what it runs.
            if not await follow_up.holds(unit, state.run, state.loaded):
                return
            last, began_at = unit.state.last, clock_time(state.loaded)
            end = last if last and last.run == state.run else None
            if end and ended_early(self._journal.store, unit.spec, end):
                return
            if await self._passes(unit.spec.name, began_at):
                self._ran_well(unit, GoodRun(snapshot, time.time(), not end), began_at)

    def _ran_well(self, unit: Unit, run: GoodRun, began_at: float) -> None:
        name, code, store = unit.spec.name, code_of(run.snapshot), self._journal.store
        if incidents := self._journal.incidents(*OPEN, service=name):
            good = good_run(store, name)
            is_new = good and code_of(good.snapshot) != code
            if is_new and any(_came_with(each, code, began_at) for each in incidents):
                return
        keep_good_run(store, name, run)
        for incident in incidents:
            if _is_left_behind(incident, code, unit) and allows(incident, events.Recovered):
                self._driver.send(incident.id, events.Recovered("after a change to what it runs"))


def _came_with(incident: Incident, code: str, began_at: float) -> bool:
    """A run that stays up is not good if it has brought errors of its own."""
    is_new = incident.opened_at >= began_at or (incident.code == code and bool(incident.changed))
    return incident.survived and is_new


def _is_left_behind(incident: Incident, code: str, unit: Unit) -> bool:
    """It failed at start, in other code than now holds. An edit to its files gets a trial."""
    at_start = not incident.survived and incident.lasted < unit.spec.window
    tree = tree_of(unit.spec)
    unedited = all(tree.digest(file) == was for file, was in incident.sources.items())
    is_other = incident.code not in ("", code)
    return at_start and is_other and unedited and incident.state == "needs-human"
