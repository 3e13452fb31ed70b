"""A remedy's time on trial: waiting its turn, applying it, and reverting it unless it is kept."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator

from mendd.base.tasks import Tasks
from mendd.crash.model import Crash
from mendd.heal import blame, events
from mendd.heal.case import Case, tree_of
from mendd.heal.driver import Driver
from mendd.heal.intake import Sighting
from mendd.heal.remedies import remedy_for
from mendd.home import Home
from mendd.process.lifecycle import State
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit, holding
from mendd.store.database import StoreError
from mendd.store.incident import Attempt, TrialRun

_RETRY = 1  # seconds between tries to restore a file


class Trial:
    """The trial of an incident's latest attempt, in one replica."""

    def __init__(self, case: Case, home: Home, supervisor: Supervisor, keeper_id: str) -> None:
        self.case, self.unit = case, case.unit
        self.remedy = remedy_for(case.attempt, case.journal)
        incident = case.incident
        # Saving a file is no request to restart a server that is serving.
        is_serving = incident.survived and case.spec.survived != "auto"
        self.may_restart = not (is_serving and incident.attempts[-1].by_person)
        self.crash: Crash | None = None  # how the run on trial ended, if it crashed
        # The verdict, if there is one before the run on trial has ended.
        self.spoiled: events.Failed | events.Inconclusive | None = None
        self.until_start = contextlib.ExitStack()  # holds that last until the run on trial starts
        self.until_end = contextlib.ExitStack()
        self._home, self._supervisor, self._keeper_id = home, supervisor, keeper_id

    @property
    def run(self) -> int | None:
        """The run that is being judged, once there is one."""
        attempt = self.case.attempt
        return attempt.trial.run if attempt.trial and attempt.outcome == "trial" else None

    @property
    def can_start(self) -> bool:
        has_it = bool(self.run) or self.is_in(self.unit.state)
        return has_it or (self.may_restart and may_run(self.unit))

    def is_in(self, run: State) -> bool:
        """Whether a run that began before the trial has the remedy already."""
        return self.remedy.is_in(run) and not self.case.relinked_since(run.loaded)

    async def apply(self) -> None:
        """From here until `start`, none of this service's replicas is started."""
        case, unit = self.case, self.unit
        self.until_start.enter_context(holding([unit], "a fix is being tested"))
        await unit.keeper.sync()
        if not self.is_in(unit.state):
            self.hold_other_replicas()
            retrying = [each for each in case.units if _is_retrying(each)]
            for each in retrying:  # Still starting up, it could load the patch untested.
                each.send("restart")
            for each in retrying:
                await each.until(lambda state: not state.alive)
        self.remedy.prepare(self._home, case.service)
        run = TrialRun(keeper=self._keeper_id, unit=unit.name, applied=time.monotonic())
        case.send(events.Applying(run))
        for file in self.remedy.apply():
            self._supervisor.triggers.wrote(case.tree.path(file))
            case.say("applied", f"backed up and patched {file}")

    def hold_other_replicas(self) -> None:
        others = [unit for unit in self.case.units if unit is not self.unit]
        self.until_end.enter_context(holding(others, f"a fix is on trial in {self.unit.name}"))

    def claims(self, seen: Sighting) -> bool:
        """Whether a crash is this trial's result, rather than an incident of its own."""
        attempt = self.case.attempt
        if attempt.outcome != "trial" or not (record := attempt.trial):
            return False
        is_its_run = seen.unit is self.unit and record.run and seen.run >= record.run
        if seen.survived:
            # After a reload, the old workers finish their requests on the old code.
            has_it = attempt.by_person or seen.began >= record.applied
            return bool(is_its_run) and has_it and self._spoils(seen, attempt)
        if is_its_run:
            if seen.run == record.run:
                self.crash = seen.crash
            return not attempt.by_person
        ran_it = (
            overlap(tree_of(seen.unit.spec).root, attempt.root) and seen.began >= record.applied
        )
        if ran_it and attempt.exposed and blame.caused_by(seen.crash, attempt, self.case.text):
            self.spoiled = events.Failed(f"it crashed {seen.unit.name}: {seen.crash.headline}")
            self.unit.wake_waiters()
            return True
        return False

    def _spoils(self, seen: Sighting, attempt: Attempt) -> bool:
        """An error fails the trial if it is the one to be mended, or arises in the change."""
        crash, text = seen.crash, self.case.text
        if blame.came_back(
            crash, attempt, {file: new for file, (_, new) in attempt.files.items()}, text
        ):
            reason = f"the error came back: {crash.headline}"
        elif crash.cause != "environment" and blame.caused_by(crash, attempt, text):
            reason = f"the changed lines raised {crash.headline}"
        else:
            return False
        if seen.printed_only and seen.has_recorder:  # It may be forged, and it may be true.
            self.spoiled = self.spoiled or events.Inconclusive(f"only its log says that {reason}")
        else:
            self.spoiled = events.Failed(reason)
        self.unit.wake_waiters()
        return not attempt.by_person


class Trials:
    """One trial at a time in any source tree, and no patch on disk that no trial is watching."""

    def __init__(self, driver: Driver, home: Home, supervisor: Supervisor, keeper_id: str) -> None:
        self.active: dict[int, Trial] = {}  # by incident
        self._driver, self._journal = driver, driver.journal
        self._home, self._supervisor, self._keeper_id = home, supervisor, keeper_id
        self._taken: dict[str, asyncio.Event] = {}  # by root
        self._tasks = Tasks()

    @contextlib.asynccontextmanager
    async def of(self, case: Case) -> AsyncIterator[Trial]:
        """Sole use of the source tree, at a time when the service may be run."""
        trial = self.active.get(case.id) or self._trial(case)  # the first, if it was taken over
        root = case.attempt.root
        with trial.until_start:
            while True:
                if not trial.can_start:
                    await _wait_for_run(trial)
                if self._in_the_way(root):
                    trial.until_start.close()  # A run that is due waits for no other trial.
                async with self.clean_tree(root):
                    if trial.can_start:
                        self.active[case.id] = trial
                        try:
                            yield trial
                        finally:
                            self.end(case.id)
                        return

    def end(self, incident: int) -> None:
        if trial := self.active.pop(incident, None):
            with trial.until_end, trial.until_start:
                self.revert_unkept()

    def take_over(self, case: Case) -> bool:
        """Go on with the trial of a daemon that died, if its run is still there to be judged."""
        trial, record = self._trial(case), case.attempt.trial
        if not record or (record.keeper, record.unit) != (self._keeper_id, trial.unit.name):
            return False
        state = trial.unit.state
        succeeded = state.last and state.last.run == record.run and state.last.ending == "succeeded"
        if not ((state.run == record.run and state.alive) or succeeded):
            return False
        if trial.remedy.in_place():
            trial.hold_other_replicas()
            self.active[case.id] = trial
        return case.id in self.active

    @contextlib.asynccontextmanager
    async def sole_use(self, root: str) -> AsyncIterator[None]:
        while busy := self._in_the_way(root):
            await busy[0].wait()
        self._taken[root] = asyncio.Event()
        try:
            yield
        finally:
            self._taken.pop(root).set()

    @contextlib.asynccontextmanager
    async def clean_tree(self, root: str) -> AsyncIterator[None]:
        """Sole use of a source tree, once there is no abandoned patch in it."""
        async with self.sole_use(root):
            while any(overlap(attempt.root, root) for attempt in self.revert_unkept()):
                await asyncio.sleep(_RETRY)
            yield

    def abandoned(self) -> list[Attempt]:
        """Those that are not kept, are not being judged, and have not been reverted."""
        unkept = self._journal.unkept()
        return [a for a in unkept if a.outcome != "trial" or a.incident not in self.active]

    def revert_unkept(self) -> list[Attempt]:
        """Returns those that a full disk or a locked database has left. They are tried again."""
        left = [attempt for attempt in self.abandoned() if not self._revert(attempt)]
        if left and "revert" not in self._tasks:
            self._tasks.start("revert", self._revert_later())
        return left

    async def close(self) -> None:
        for incident in list(self.active):
            self.end(incident)
        await self._tasks.close()

    def _trial(self, case: Case) -> Trial:
        return Trial(case, self._home, self._supervisor, self._keeper_id)

    def _in_the_way(self, root: str) -> list[asyncio.Event]:
        return [free for other, free in self._taken.items() if overlap(other, root)]

    def _revert(self, attempt: Attempt) -> bool:
        try:
            remedy = remedy_for(attempt, self._journal)
            was_there = remedy.in_place()
            edited = remedy.revert()
            for file in attempt.files.keys() - edited if attempt.exposed else ():
                self._supervisor.triggers.wrote(os.path.join(attempt.root, file))
            if attempt.exposed and (was_there or edited):
                self._take_off(attempt)
            self._driver.send(attempt.incident, events.Reverted(attempt.number, tuple(edited)))
        except (OSError, StoreError):
            return False
        return True

    async def _revert_later(self) -> None:
        await asyncio.sleep(_RETRY)
        while self.revert_unkept():
            await asyncio.sleep(_RETRY)

    def _take_off(self, attempt: Attempt) -> None:
        """Whatever started while the patch was on disk may still be running it."""
        record, service = attempt.trial, self._journal.incident(attempt.incident).service
        for name, units in self._supervisor.services.items():
            if attempt.outcome in ("undone", "withdrawn"):  # It stood for long: spare the others.
                exposed = units if name == service else []
            else:
                since = record.applied if record and record.keeper == self._keeper_id else None
                started = [unit for unit in units if since and unit.state.loaded >= since]
                exposed = [u for u in started if overlap(tree_of(u.spec).root, attempt.root)]
            running = [u for u in exposed if u.state.phase in ("starting", "running")]
            running = [u for u in running if not u.spec.runs_once and not u.spec.is_job]
            if len(running) > 1 or (running and running[0].spec.reload_signal):
                # Another patch's roll may still be under way, over other replicas.
                key = ("roll", name, attempt.incident, attempt.number)
                self._tasks.start(key, self._roll_all(running))
            elif running and "closing" not in running[0].holds:
                running[0].send("restart")

    async def _roll_all(self, units: list[Unit]) -> None:
        """One at a time, but past a failure too: none may go on running a patch that is gone."""
        for unit in units:
            await self._supervisor.roll([unit])


async def _wait_for_run(trial: Trial) -> None:
    """The file is left as it is until then, so that no unproven patch lies about for a day."""
    unit = trial.unit
    when = "at its next run" if unit.state.wanted else "when it is started"
    if not trial.may_restart:
        when = "when you restart the service"
    elif unit.state.wanted and "depends_on" in unit.holds:
        when = "once what it depends on is ready"
    if trial.may_restart:
        trial.until_start.enter_context(holding([unit], "a fix is about to be tried"))
    trial.case.send(events.Deferred(when, stopped=not unit.state.wanted))
    await unit.until(lambda state: may_run(unit) if trial.may_restart else trial.is_in(state))


def may_run(unit: Unit) -> bool:
    """A trial never repeats work that nobody asked to have repeated."""
    state, spec = unit.state, unit.spec
    if not state.wanted or "depends_on" in unit.holds or (spec.is_job and state.alive):
        return False
    if state.phase == "waiting":
        return True
    if spec.runs_once or state.phase == "done":
        return spec.rerun_safe and not state.alive
    return True


def _is_retrying(unit: Unit) -> bool:
    young = time.monotonic() - unit.state.began < unit.spec.window
    starting_up = unit.state.phase in ("starting", "running") and young
    return starting_up and unit.state.failures > 0 and not unit.spec.is_job


def overlap(one: str, other: str) -> bool:
    """Whether one folder holds the other."""
    return os.path.commonpath([one, other]) in (one, other)
