"""This package's place in the daemon. One deployment or rollback is under way at a time."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from mendd.base.tasks import Tasks
from mendd.base.text import one_line
from mendd.config.model import Notice
from mendd.deploy import rollback
from mendd.deploy.course import Course, Parts
from mendd.deploy.fixes import Fixes
from mendd.deploy.good_runs import GoodRuns
from mendd.deploy.looks import Looks
from mendd.deploy.snapshots import code_of
from mendd.deploy.waking import Waking
from mendd.errors import MenddError
from mendd.heal.healer import Healer
from mendd.heal.intake import Sighting
from mendd.notify import Message
from mendd.process.lifecycle import State
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit
from mendd.protocol import messages, ops
from mendd.store import deployments
from mendd.store.database import StoreError
from mendd.store.deployments import Deployment

_MOST_JUDGED = 10  # deployments that a run is looked for in


def _brought(record: Deployment, service: str, began_at: float) -> bool:
    """Whether a run began on code that a deployment brought, or that a rollback was to leave."""
    is_later = record.settled_at is not None and record.settled_at < began_at
    return service in record.services and record.began_at <= began_at and not is_later


class Deployments:
    def __init__(
        self, healer: Healer, supervisor: Supervisor, tell: Callable[[Message], None]
    ) -> None:
        self._healer, self._supervisor, self._tell = healer, supervisor, tell
        self._store, self._feed = healer.driver.journal.store, healer.driver.feed
        self._looks = Looks(self._store)
        self._good_runs = GoodRuns(healer, self._looks, self._passes)
        self._waking = Waking(healer, self._looks, supervisor.triggers.is_ours)
        self._fixes = Fixes(healer, supervisor.triggers.wrote)
        self._parts = Parts(healer, supervisor, self._looks, self._fixes, self._notify)
        self._tasks = Tasks()
        self._course: Course | None = None  # the one that is under way
        self._failures: dict[Unit, Sighting] = {}  # the latest of each replica that is failing
        self._declined: dict[str, str] = {}  # why each service was last not rolled back
        self._closed = False
        healer.overhear, healer.compare = self._on_sighting, self._good_runs.compare

    # What a person asks.

    def deploy(self, op: ops.Deploy) -> messages.Deployment:
        units = self._supervisor.select(op.names or ["all"])
        names = dict.fromkeys(unit.spec.name for unit in units)
        how = {"is_deploy": True, "is_for_all": not op.names or "all" in op.names}
        return self._begin(f"{op.by} is deploying", op.by, *names, **how)

    def deployed(self, op: ops.Deployed) -> None:
        course = self._course
        if course and (course.record.id, course.record.status) == (op.id, None):
            course.write(status=op.status)

    def roll_back(self, op: ops.Rollback) -> messages.Deployment:
        specs = {unit.spec.name: unit.spec for unit in self._supervisor.select([op.name])}
        if not (able := [name for name, spec in specs.items() if spec.rollback]):
            raise MenddError(
                f"{op.name} has no `rollback`. Set that to a command which takes it back, and run "
                "`mendd reload`."
            )
        if not any(deployments.good_run(self._store, name) for name in able):
            raise MenddError(
                f"{op.name} has no good run to go back to: none has outlived its window yet."
            )
        return self._begin(f"{op.by} is rolling back", op.by, *specs, going_back=True)

    def progress(self, id: int) -> messages.Deployment:
        if not (record := deployments.get(self._store, id)):
            raise MenddError(f"There is no deployment {id}.")
        waits = (record.stage, record.going_back, record.status) == ("command", False, None)
        return messages.Deployment(id=id, said=record.said, held=record.held, waits=waits)

    # What the services do.

    def on_change(self, unit: Unit, old: State) -> None:
        state = unit.state
        if not self._closed:
            self._waking.check(unit)
            if state.pid and (state.pid, state.reloaded) != (old.pid, old.reloaded):
                self._good_runs.watch(unit)

    def _on_sighting(self, seen: Sighting) -> None:
        if self._course and self._course.gate:
            with contextlib.suppress(StoreError):
                self._course.gate.hear(seen)
        if not seen.survived and seen.unit.spec.rollback:
            self._failures[seen.unit] = seen._replace(output=b"", recording=None)

    def unmended(self, unit: Unit, otherwise: Callable[[Unit], None]) -> None:
        """A replica has failed, and no repair is at hand. It goes back if it may."""
        seen = self._failures.pop(unit, None)
        if not seen or self._closed or unit.spec.heal not in ("auto", "eager"):
            otherwise(unit)
            return

        async def consider() -> None:
            while self._course:
                await self._tasks.wait("course")
            with contextlib.suppress(StoreError):
                if await self._goes_back(seen):
                    return
            otherwise(unit)

        if ("unasked", unit) not in self._tasks:
            self._tasks.start(("unasked", unit), consider())

    async def _goes_back(self, seen: Sighting) -> bool:
        unit, name = seen.unit, seen.unit.spec.name
        now = (await self._looks.at(unit)).snapshot
        ours = await self._fixes.only_ours(self._supervisor.services) if now.dirty else []
        good, state = deployments.good_run(self._store, name), unit.state
        enough = 1 if unit.spec.runs_once or unit.spec.essential else rollback.IN_A_ROW
        is_failing = state.wanted and (state.failures >= enough or state.parked)
        is_free = not self._course and self._healer.is_idle(name)
        if not (good and is_failing and is_free) or code_of(good.snapshot) == code_of(now):
            return False
        earlier = deployments.recent(self._store)
        why = rollback.why_not_unasked(name, seen.crash, good, now, earlier, ours)
        if not why:
            self._begin(f"{name} has not held since it changed", "mendd", name, going_back=True)
        elif why != self._declined.get(name):
            text = f"not rolled back unasked: {why}. `mendd rollback {name}` does it"
            self._feed.add("rollback", text, name)
        self._declined[name] = why
        return not why

    async def _passes(self, service: str, began_at: float) -> bool:
        if self._course and _brought(self._course.record, service, began_at):
            await self._tasks.wait("course")
        recent = deployments.recent(self._store, _MOST_JUDGED)
        failed = (each for each in recent if not (each.is_deploy and each.held))
        return not any(_brought(each, service, began_at) for each in failed)

    # The daemon's own life.

    def recover(self) -> None:
        """Before anything is started: go on with what a daemon that died had begun."""
        for unit in self._supervisor.units.values():
            self.on_change(unit, State())
        for record in deployments.recent(self._store, 1):
            if record.stage != "ended":
                self._follow(course := Course(self._parts, record))
                course.take_over(was_down="/id" not in self._supervisor.keeper.hello.memos)

    async def close(self) -> None:
        self._closed = True
        for part in (self._tasks, self._good_runs, self._waking, self._looks):
            await part.close()

    def _begin(self, doing: str, by: str, *services: str, **how: Any) -> messages.Deployment:
        if self._closed:
            raise MenddError("mendd is shutting down.")
        if self._course:
            raise MenddError(
                f"A deployment or rollback by {self._course.record.by} is under way. "
                "`mendd feed -f` shows when it ends."
            )
        id = 1 + max((each.id for each in deployments.recent(self._store, 1)), default=0)
        record = Deployment(id=id, by=one_line(by), began_at=time.time(), services=services, **how)
        course = Course(self._parts, record)
        course.write(doing)
        self._follow(course)
        return self.progress(id)

    def _follow(self, course: Course) -> None:
        async def follow() -> None:
            try:
                await course.run()
            except Exception as error:
                course.put_back_now()
                course.end(f"mendd failed ({error!r}); the daemon's log has more")
                raise
            finally:
                self._course = None

        self._course = course
        self._tasks.start("course", follow())

    def _notify(self, notice: Notice, service: str, reason: str) -> None:
        command = f"{self._healer.driver.command} feed"
        self._tell(Message(notice, None, service, "", reason, command))
