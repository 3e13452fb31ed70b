"""A patch's time on disk: waiting its turn, backing up, applying, and restoring unless kept."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

from msgspec.structs import replace

from mendd.crash.model import Crash
from mendd.heal import backups, leads, restoring
from mendd.heal.desk import Case, tree_of
from mendd.process.lifecycle import Exit
from mendd.process.unit import Unit, holding
from mendd.store.database import StoreError
from mendd.store.incident import Attempt, TrialRun

_START_UP = 0.1  # seconds that an interpreter takes to get to the service's code


class Trial:
    def __init__(self, case: Case, attempt: Attempt) -> None:
        self.case, self.attempt, self.unit = case, attempt, case.unit
        self.crash: Crash | None = None  # how the run on trial ended, if it crashed
        self.spoiled = ""  # how the patch crashed another service
        self.freeze = contextlib.ExitStack()  # holds that last until the run on trial starts
        self.holds = contextlib.ExitStack()  # holds that last to the end
        self._replaced: dict[str, bytes] = {}  # what the files held that this trial has written

    @property
    def by_person(self) -> bool:
        """Then the change is on disk already, and is never taken back."""
        return self.attempt.drafter == "person"

    @property
    def run(self) -> int | None:
        record = self.attempt.trial
        return record.run if record and self.attempt.outcome == "trial" else None

    def revise(self, **changes: Any) -> None:
        self.attempt = self.case.journal.revise(self.attempt, **changes)

    def intact(self) -> bool:
        tree = self.case.tree
        return all(tree.digest(file) == after for file, (_, after) in self.attempt.files.items())

    def run_since_edit(self) -> int | None:
        """A run that has picked up a person's edit by itself can serve as its trial."""
        state, tree = self.unit.state, self.case.tree
        asked = state.last and state.last.run == state.run and state.last.ending == "asked"
        if not self.by_person or not state.run or asked or state.phase == "stopping":
            return None
        # A job that has succeeded may have read a file that was saved while it was starting up.
        done = state.last if state.phase == "done" else None
        read_by = min(state.began + _START_UP, done.at) if done else state.began
        stale = any(tree.changed_since(file, read_by) for file in self.attempt.files)
        return None if stale else state.run

    def claims(self, unit: Unit, last: Exit, crash: Crash) -> bool:
        """Whether a crash is this trial's result, rather than an incident of its own."""
        attempt, record = self.attempt, self.attempt.trial
        if attempt.outcome != "trial" or not record:
            return False
        if unit is self.unit and record.run and last.run >= record.run:
            if last.run == record.run:
                self.crash = crash
            return not self.by_person
        ran_it = tree_of(unit.spec).root == attempt.root and last.at - last.lasted >= record.applied
        if ran_it and attempt.exposed and leads.caused_by(self.case, attempt, crash):
            self.spoiled = f"it crashed {unit.name}: {crash.headline}"
            self.unit.wake_waiters()
            return True
        return False

    async def apply(self) -> None:
        """From here until `start`, nothing in the tree is started."""
        case, desk = self.case, self.case.desk
        self.freeze.enter_context(
            holding(desk.units_in(self.attempt.root), "a fix is being tested")
        )
        await self.unit.keeper.sync()
        if not self.run_since_edit():
            others = [unit for unit in case.units if unit is not self.unit]
            self.holds.enter_context(holding(others, f"a fix is on trial in {self.unit.name}"))
            retrying = [unit for unit in case.units if _is_retrying(unit)]
            for unit in retrying:  # Still starting up, it could load the patch untested.
                unit.send("restart")
            for unit in retrying:
                await unit.until(lambda state: not state.alive)
        originals = {file: case.journal.blob(old) for file, (old, _) in self.attempt.files.items()}
        if not self.by_person:
            backups.back_up(desk.home.backups, case.service, self.attempt, originals)
        with case.journal.store.transaction():
            run = TrialRun(keeper=desk.keeper_id, unit=self.unit.name, applied=time.monotonic())
            self.revise(outcome="trial", exposed=not self.by_person, trial=run)
            case.update(state="trial", reason="testing the fix")
        for file, (before, after) in () if self.by_person else self.attempt.files.items():
            case.tree.replace(file, before, case.journal.blob(after))
            self._replaced[file] = originals[file]
            desk.supervisor.triggers.wrote(case.tree.path(file))
            case.say("applied", f"backed up and patched {file}")

    def start(self) -> None:
        """Begin the run on trial."""
        assert self.attempt.trial
        running = self.run_since_edit()
        self.revise(trial=replace(self.attempt.trial, run=running or self.unit.state.run + 1))
        if not running:
            self.unit.send("restart")
        self.freeze.close()

    def end(self) -> None:
        """Restore, unless the patch was kept. If that fails, `clean_tree` tries again."""
        desk = self.case.desk
        with self.holds, self.freeze:
            desk.trials.pop(self.case.id, None)
            if self.attempt.exposed:
                try:
                    restoring.restore(desk, self.attempt, self._replaced)
                except (OSError, StoreError) as error:
                    self.case.say("problem", f"could not finish restoring, and will retry: {error}")
                restoring.restart_exposed(desk, self.attempt)
            elif self.attempt.outcome == "trial":
                self.revise(outcome="interrupted")
                self.case.update(state="healing", window_ends_at=None)


def _is_retrying(unit: Unit) -> bool:
    young = time.monotonic() - unit.state.began < unit.spec.window
    starting_up = unit.state.phase in ("starting", "running") and young
    return starting_up and unit.state.failures > 0 and not unit.spec.is_job


def is_parked(unit: Unit) -> bool:
    """Whether mendd has given up restarting it."""
    return unit.state.phase == "failed" and not unit.spec.runs_once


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


@contextlib.asynccontextmanager
async def on_trial(case: Case, attempt: Attempt) -> AsyncIterator[Trial]:
    """Sole use of the source tree, at a time when the service may be run."""
    desk = case.desk
    trial = desk.trials.get(case.id) or Trial(case, attempt)  # the first, if taken over
    try:
        while True:
            await _wait_for_run(trial)
            if desk.trials_ending(attempt.root):
                trial.freeze.close()  # A run that is due does not wait for another's trial.
            async with restoring.clean_tree(desk, attempt.root):
                if trial.run or trial.run_since_edit() or may_run(trial.unit):
                    desk.trials[case.id] = trial
                    try:
                        yield trial
                    finally:
                        trial.end()
                    return
    finally:
        trial.freeze.close()


async def _wait_for_run(trial: Trial) -> None:
    """The file is left as it is until then, so that no unproven patch lies about for a day."""
    unit, case = trial.unit, trial.case
    if trial.run or trial.run_since_edit() or may_run(unit):
        return
    trial.freeze.enter_context(holding([unit], "a fix is about to be tried"))
    when = "at its next run" if unit.state.wanted else "when it is started"
    if unit.state.wanted and "depends_on" in unit.holds:
        when = "once what it depends on is ready"
    case.update(
        state="trial" if unit.state.wanted else "healing", reason=f"the fix is tried {when}"
    )
    case.say("waiting", f"the fix will be tried {when}")
    await unit.until(lambda _: may_run(unit))


def take_over(case: Case, attempt: Attempt) -> bool:
    """Go on with the trial of a daemon that died, if its run is still there to be judged."""
    trial, record = Trial(case, attempt), attempt.trial
    if not record or (record.keeper, record.unit) != (case.desk.keeper_id, trial.unit.name):
        return False
    state = trial.unit.state
    succeeded = state.last and state.last.run == record.run and state.last.ending == "succeeded"
    if not ((state.run == record.run and state.alive) or succeeded) or not trial.intact():
        return False
    others = [unit for unit in case.units if unit is not trial.unit]
    trial.holds.enter_context(holding(others, f"a fix is on trial in {trial.unit.name}"))
    case.desk.trials[case.id] = trial
    return True
