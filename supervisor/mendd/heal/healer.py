"""The healer's place in the daemon: it hears of exits and edits, and runs a flow per incident."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from mendd.base.tasks import Tasks
from mendd.heal import aftercare, edits, flow, intake, leads, relapse, restoring, trial, witness
from mendd.heal.desk import Case, Desk
from mendd.heal.intake import Sighting
from mendd.process.keeper_client import Report
from mendd.process.lifecycle import Exit, State
from mendd.process.unit import Unit
from mendd.store.database import StoreError
from mendd.store.incident import OPEN, Incident
from mendd.store.journal import DAY

_STORE_RETRY = 2  # seconds
_WITNESS_FOR = 7 * DAY


class Healer:
    def __init__(self, desk: Desk, on_unmended: Callable[[Unit], None]) -> None:
        """`on_unmended` hears of each failure once no fix for it is under way."""
        self.desk = desk
        self._on_unmended = on_unmended
        self._tasks = Tasks()
        self._mending: dict[int, str] = {}  # incident -> service
        self._again: set[int] = set()
        self._streaks: dict[Unit, tuple[str, int]] = {}  # the same code crash, this many in a row
        self._failures: set[Unit] = set()
        self._unfiled: dict[Unit, Sighting] = {}  # while the store is locked or full
        self._edits = edits.EditWatch(desk, self._on_edit)
        self._closed = False
        desk.on_learned = self.memory_changed

    def recover(self) -> None:
        """Before anything is started: go on with each interrupted trial, or restore its files."""
        journal = self.desk.journal
        for attempt in journal.with_outcome("trial"):
            case = self.case(journal.incident(attempt.incident))
            if case and trial.take_over(case, attempt):
                self.mend(case)
            elif attempt.drafter == "person":
                journal.revise(attempt, outcome="interrupted")
        self.restore_leftovers()
        for attempt in journal.with_outcome("kept"):
            case = self.case(journal.incident(attempt.incident))
            if case and not case.incident.proven and time.time() - attempt.at < _WITNESS_FOR:
                witness.engage(case, attempt)

    def restore_leftovers(self) -> None:
        """Now, or as soon as the disk allows."""
        if not restoring.restore_leftovers(self.desk) and "restore" not in self._tasks:
            self._tasks.start("restore", self._restore_later())

    def review(self) -> None:
        """Judge every open incident again: memory, the configuration or the daemon is new."""
        if self._closed:
            return
        for incident in self.desk.journal.incidents(*OPEN):
            if case := self.case(incident):
                self._review(case)
            else:
                self._tasks.start(("remove", incident.id), self._remove(incident.id))
        self._edits.refresh()
        self.desk.counsel.changed()

    def _review(self, case: Case) -> None:
        self._await_recovery(case)
        under_way = case.journal.attempts(case.id, "queued", "interrupted", "trial")
        if case.spec.heal == "off" or case.incident.crash.cause != "code":
            self._tasks.cancel(case.id)
            if case.spec.heal == "off":
                _wake(case)
        elif any(leads.outdated(case, a) or leads.lacks_approval(case, a) for a in under_way):
            self._tasks.start(("redo", case.id), self._redo(case))
        else:
            self.mend(case)

    def memory_changed(self) -> None:
        self.desk.bank.poke()
        asyncio.get_running_loop().call_soon(self.review)

    def case(self, incident: Incident) -> Case | None:
        known = incident.service in self.desk.supervisor.services
        return Case(self.desk, incident) if known else None

    def mend(self, case: Case) -> None:
        """Run the flow, or have it run once more if it is running."""
        if case.id in self._tasks:
            self._again.add(case.id)
        elif not self._closed:
            self._mending[case.id] = case.service
            self._tasks.start(case.id, self._mend(case))

    async def interrupt(self, id: int) -> None:
        """On return no flow runs for the incident, and no patch of its is on trial."""
        await self._tasks.finish(id)
        if taken_over := self.desk.trials.get(id):  # its flow never got to run
            taken_over.end()

    async def close(self) -> None:
        self._closed = True
        self._edits.close()
        await self._tasks.close()
        for id in list(self.desk.trials):
            await self.interrupt(id)

    def settle(self, service: str) -> None:
        """With no fix under way, a service that keeps crashing the same way waits for a person."""
        mending = (id in self._tasks for id, name in self._mending.items() if name == service)
        if self._closed or any(mending):
            return
        for unit in self.desk.supervisor.services.get(service, ()):
            repeats = self._streaks.get(unit, ("", 0))[1]
            idle = unit.state.phase in ("backoff", "waiting") and unit.state.failures
            if idle and repeats >= (unit.spec.give_up_after or 3) and unit.spec.heal != "off":
                unit.send("park")
                self._edits.refresh()
                text = f"not restarted: the same crash ended {repeats} runs in a row"
                self.desk.feed.add("parked", text, unit.name)
            if unit in self._failures:
                self._failures.remove(unit)
                self._on_unmended(unit)

    def on_change(self, unit: Unit, old: State) -> None:
        """A stop by the operator ends a trial at once, even in the middle of its `test`."""
        for id, current in self.desk.trials.items():
            if current.unit is unit and old.wanted and not unit.state.wanted:
                self._tasks.start(("redo", id), self._redo(current.case))

    def on_exit(self, unit: Unit, report: Report) -> None:
        last = unit.state.last
        if last and last.ending == "succeeded" and unit.spec.is_job:
            self._on_success(unit, last)
        if last is None or last.ending in ("asked", "succeeded"):
            return
        seen = intake.sight(self.desk, unit, last, report)
        if any(current.claims(unit, last, seen.crash) for current in self.desk.trials.values()):
            return
        crash = seen.crash
        fingerprint, repeats = self._streaks.get(unit, ("", 0))
        repeats = min(repeats + 1 if fingerprint == crash.fingerprint else 1, unit.state.failures)
        self._streaks[unit] = (crash.fingerprint, repeats if seen.mendable else 0)
        self._failures.add(unit)
        if self._unfiled or not self._file(seen):
            self._unfiled[unit] = seen
            if "file" not in self._tasks:
                self._tasks.start("file", self._file_later())

    def on_printed(self, unit: Unit, text: str) -> None:
        if not (named := witness.named_in(text)):
            return
        for attempt in self.desk.journal.attempts(named[0], "trial", "kept"):
            case = self.case(self.desk.journal.incident(named[0]))
            if case and witness.marker(attempt) == text:
                self.desk.journal.revise(attempt, witnessed=True)
                self._tasks.start(("prove", case.id), aftercare.prove_by_witness(case, unit))

    def _on_success(self, unit: Unit, last: Exit) -> None:
        for kept in self.desk.journal.kept_for(unit.spec.name):
            if relapse.ended_its_trial_run(self.desk, kept, unit, last):
                case = Case(self.desk, self.desk.journal.incident(kept.incident))
                self._tasks.start(("prove", case.id), aftercare.prove_by_its_end(case, kept))

    async def _mend(self, case: Case) -> None:
        self._again.add(case.id)
        try:
            while case.id in self._again:
                self._again.remove(case.id)
                try:
                    await flow.mend(case)
                except StoreError as error:
                    case.say("problem", f"healing is on hold: {error}")
                    self._again.add(case.id)
                    await asyncio.sleep(_STORE_RETRY)
        except Exception as error:
            case.escalate(f"mendd failed while mending it ({error!r}); the daemon's log has more")
            raise
        finally:
            self._mending.pop(case.id, None)
            self._after_mending(case)

    def _after_mending(self, case: Case) -> None:
        self._edits.refresh()
        with contextlib.suppress(StoreError):
            if case.incident.resolution in ("mended", "person"):
                for unit in case.units:
                    self._streaks.pop(unit, None)
                    self._failures.discard(unit)
                if not self._closed:
                    self._tasks.start(("follow", case.id), aftercare.bring_replicas_along(case))
            if not (task := asyncio.current_task()) or not task.cancelling():
                self.settle(case.service)

    async def _redo(self, case: Case) -> None:
        await self.interrupt(case.id)
        self.mend(case)

    def _on_edit(self, id: int) -> None:
        case = self.case(self.desk.journal.incident(id))
        if not case or case.spec.heal == "off":
            return
        if not case.is_open:
            if edits.edited_files(case):
                _wake(case)
        elif current := self.desk.trials.get(id):
            if current.attempt.outcome == "trial" and not current.intact():
                self._tasks.start(("redo", id), self._redo(case))
        elif edits.edited_files(case):
            if self.desk.journal.exposed():  # It may only be another incident's trial.
                self.mend(case)
            else:
                self._tasks.start(("redo", id), self._redo(case))

    def _file(self, seen: Sighting) -> bool:
        try:
            if intake.ran_an_abandoned_patch(self.desk, seen):
                return True
            case, news = intake.file_crash(self.desk, seen)
            self.restore_leftovers()  # of a fix that this crash has withdrawn
            if news:
                self._edits.refresh()
                self.mend(case)
            self._await_recovery(case)
            self.settle(case.service)
        except StoreError as error:
            self.desk.feed.add("problem", f"could not record a crash: {error}", seen.unit.name)
            return False
        return True

    async def _file_later(self) -> None:
        while self._unfiled:
            await asyncio.sleep(_STORE_RETRY)
            for unit, seen in list(self._unfiled.items()):
                if unit.name in self.desk.supervisor.units and not self._file(seen):
                    break
                del self._unfiled[unit]

    async def _restore_later(self) -> None:
        while not restoring.restore_leftovers(self.desk):
            await asyncio.sleep(_STORE_RETRY)

    def _await_recovery(self, case: Case) -> None:
        if not self._closed and ("recovery", case.id) not in self._tasks:
            self._tasks.start(("recovery", case.id), aftercare.await_recovery(case, self.mend))

    async def _remove(self, id: int) -> None:
        await self.interrupt(id)
        reason = "its service is no longer configured"
        self.desk.journal.update(
            id, state="closed", resolution="removed", reason=reason, ended_at=time.time()
        )


def _wake(case: Case) -> None:
    for unit in filter(trial.is_parked, case.units):
        unit.send("start")
