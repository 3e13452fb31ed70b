"""The write gate for a deployment: its services are rolled, and must hold for their windows."""

import asyncio
import math
import time

from mendd.deploy.good_runs import ended_early
from mendd.heal import commands, write_gate
from mendd.heal.healer import Healer
from mendd.heal.intake import Sighting
from mendd.heal.trial import may_run
from mendd.process import rolling
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit
from mendd.store import deployments
from mendd.store.database import Store
from mendd.store.incident import Incident


class Gate:
    def __init__(
        self, healer: Healer, supervisor: Supervisor, units: list[Unit], at: float
    ) -> None:
        """`at` is when the deployment began. Errors from before then are not its fault."""
        self._healer, self._supervisor, self._began_at = healer, supervisor, at
        self._servers = [u for u in units if u.state.wanted and not _is_job(u)]
        self._jobs = [u for u in units if _is_job(u) and u.state.failures and may_run(u)]
        self._units = units
        self.services = list(dict.fromkeys(u.spec.name for u in (*self._servers, *self._jobs)))
        self.window = max((unit.spec.window for unit in self._servers), default=0)
        self._since = math.inf  # when they began to be restarted
        self._failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def was_stopped(self) -> bool:
        return not all(unit.state.wanted for unit in (*self._servers, *self._jobs))

    def hear(self, seen: Sighting) -> None:
        is_judged = seen.unit in (*self._servers, *self._jobs) and seen.began >= self._since
        if is_judged and not self._failure.done() and (not seen.survived or self._is_new(seen)):
            how = "logged a new error" if seen.survived else "failed"
            self._failure.set_result(f"{seen.unit.name} {how}: {seen.crash.headline}")

    async def test(self) -> str:
        """Why a `test` has failed, if one has."""
        for unit in (unit for unit in self._units if unit.spec.test and unit.replica == 0):
            if failure := await commands.failure_of(unit, "test"):
                return f"{unit.spec.name}: {failure}"
        return ""

    async def judge(self) -> str:
        """Why they have not held, as soon as that is known. Nothing if they have."""
        self._since = time.monotonic()
        watching = asyncio.create_task(self._roll_and_watch())
        try:
            await asyncio.wait([watching, self._failure], return_when=asyncio.FIRST_COMPLETED)
            return (self._failure if self._failure.done() else watching).result()
        finally:
            watching.cancel()
            await asyncio.wait([watching])

    async def _roll_and_watch(self) -> str:
        self._supervisor.start(self._jobs, restart=True)
        if problem := await self._supervisor.roll(self._servers):
            return problem
        tasks = [asyncio.create_task(self._holds(unit)) for unit in (*self._servers, *self._jobs)]
        try:
            for verdict in asyncio.as_completed(tasks):
                if problem := await verdict:
                    return problem
        finally:
            for task in tasks:
                task.cancel()
        return ""

    async def _holds(self, unit: Unit) -> str:
        problem = await _lasts(unit, self._healer.driver.journal.store)
        if not problem and unit.spec.exercise and unit.replica == 0:
            problem = await commands.failure_of(unit, "exercise")
        if not problem and unit.state.phase == "running":
            problem = await write_gate.unhealthy(unit)
        await unit.keeper.sync()
        await self._healer.flow.errors.hear_out(unit)
        return problem and f"{unit.name}: {problem}"

    def _is_new(self, seen: Sighting) -> bool:
        if seen.crash.cause == "environment" or seen.unit.spec.survived == "off":
            return False
        journal, name = self._healer.driver.journal, seen.unit.spec.name
        known = journal.latest(name, seen.crash.fingerprint)
        good = deployments.good_run(journal.store, name)
        return not (known and was_lived_with(known, self._began_at, good.at if good else 0))


def was_lived_with(known: Incident, deployed_at: float, good_at: float) -> bool:
    """Whether the service had this error already, in code that counted as good."""
    is_gone = known.latest_if("kept") or known.resolution == "recovered"
    came_later = known.changed and known.opened_at > good_at and known.resolution != "dismissed"
    return known.opened_at < deployed_at and not is_gone and not came_later


async def _lasts(unit: Unit, store: Store) -> str:
    """A restart that someone asks for begins its window again."""
    spec, run = unit.spec, unit.state.run
    while True:
        if _is_job(unit):
            state = await unit.until(lambda state: not state.alive and state.phase != "waiting")
        elif problem := await rolling.came_up(unit, run):
            return f"it {problem}"
        else:
            left = spec.window - (0 if spec.ready else time.monotonic() - unit.state.loaded)
            state = await rolling.within(unit, run, left)
        if not state.wanted:
            return "it was stopped meanwhile"
        if not (last := state.last) or last.run < run:
            return ""
        if last.ending != "asked":
            return ended_early(store, spec, last) if last.ending == "succeeded" else "it failed"
        run = last.run + 1


def _is_job(unit: Unit) -> bool:
    return unit.spec.is_job or bool(unit.spec.schedule)
