"""One deployment or rollback, from lifting mendd's fixes to the verdict.

    lift ─► command ─► put-back ─► judge ─► ended
      ▲                   └─► fail ◄─┘        ▲
      └──── going back ───────┴───────────────┘

Each stage is written down before it is carried out, and can be carried out again after a kill.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from mendd.base.redact import redact
from mendd.base.text import one_line
from mendd.config.model import Notice
from mendd.deploy import rollback
from mendd.deploy.fixes import Fix, Fixes, Unwritable, is_committed
from mendd.deploy.gate import Gate
from mendd.deploy.good_runs import clock_time
from mendd.deploy.looks import Looks
from mendd.deploy.snapshots import Look, code_of, differences
from mendd.errors import MenddError
from mendd.heal import events
from mendd.heal.case import secrets_for
from mendd.heal.files import Changed
from mendd.heal.healer import Healer
from mendd.heal.trial import overlap
from mendd.process.supervisor import Supervisor
from mendd.process.unit import Unit
from mendd.protocol import telling
from mendd.protocol.client import keeper_pid
from mendd.store import deployments
from mendd.store.database import StoreError
from mendd.store.deployments import Deployment, GoodRun
from mendd.store.incident import OPEN

_ABANDONED = "`mendd deploy` was ended while its command ran"
_MOST_SAID = 200
_POLL = 0.05  # seconds between looks at whether `mendd deploy` is still there
_GRACE = 1  # seconds for its command to end, once it has gone
_RETRY = 1


@dataclass(frozen=True)
class Parts:
    healer: Healer
    supervisor: Supervisor
    looks: Looks
    fixes: Fixes
    tell: Callable[[Notice, str, str], None]  # a notice, its service and its reason


class Course:
    def __init__(self, parts: Parts, record: Deployment) -> None:
        self.record = record
        self.gate: Gate | None = None  # while its services are being judged
        self._parts, self._healer, self._supervisor = parts, parts.healer, parts.supervisor
        self._journal = parts.healer.driver.journal

    def write(self, *lines: str, **changes: Any) -> Deployment:
        """Commit a change to the record, and then tell the feed."""
        secrets = [each for unit in self._units()[:50] for each in secrets_for(unit.spec)]
        said = [one_line(redact(line, secrets), 1000) for line in lines]
        record = replace(self.record, said=(*self.record.said, *said[:_MOST_SAID]), **changes)
        deployments.save(self._journal.store, record)
        self.record = record
        for line in said[:_MOST_SAID]:
            about = record.services[0] if len(record.services) == 1 else None
            self._healer.driver.feed.add("rollback" if record.going_back else "deploy", line, about)
        return record

    async def run(self) -> None:
        stages: dict[str, Callable[[], Awaitable[Deployment]]] = {
            "lift": self._lift,
            "command": lambda: self._roll_back() if self.record.going_back else self._deploy(),
            "put-back": self._put_back,
            "judge": self._judge,
            "fail": self._fail,
        }
        async with contextlib.AsyncExitStack() as stack:
            neighbours = None
            while self.record.stage != "ended":
                try:
                    if neighbours is None:
                        neighbours = self._neighbours(await self._look())
                        await stack.enter_async_context(self._healer.paused(neighbours))
                    await stages[self.record.stage]()
                except (StoreError, Changed, OSError):  # The disk is full, or a file was saved.
                    await asyncio.sleep(_RETRY)

    def put_back_now(self) -> None:
        """For a daemon that finds the fixes lifted and nobody deploying, before it starts any."""
        record = self.record
        is_out = record.stage in ("command", "put-back") and not record.going_back
        if is_out and not keeper_pid(self._healer.flow.home.deploy_lock):
            with contextlib.suppress(OSError, MenddError):
                self._parts.fixes.put_back(record.fixes, record.fixes)

    # The stages.

    async def _lift(self) -> Deployment:
        fixes, looks = self._parts.fixes, await self._look()
        for unit in self._units():  # What they have reported so far is not this deployment's.
            await self._healer.flow.errors.hear_out(unit)
        # A fix that an earlier try has lifted is no longer in place.
        in_place = [fix.case.id for fix in fixes.in_place(self._neighbours(looks))]
        found = fixes.now(list(dict.fromkeys((*self.record.fixes, *in_place))))
        upstream = await is_committed(found)
        carried = [fix for fix in found if self.record.going_back or not upstream.get(fix)]
        before = {name: code_of(look.snapshot) for name, look in looks.items()}
        self.write(fixes=tuple(fix.case.id for fix in carried), before=before)
        lifted = [fix for fix in carried if upstream.get(fix) is False]  # They are in git's way.
        try:
            fixes.lift(lifted)
        except Unwritable as error:
            return self.write(stage="put-back", failure=f"a kept fix could not be lifted: {error}")
        return self.write(*(f"lifted {fix}" for fix in lifted), stage="command")

    async def _deploy(self) -> Deployment:
        """`mendd deploy` runs the command, at the person's terminal, and holds a lock meanwhile."""
        while self.record.status is None and keeper_pid(self._healer.flow.home.deploy_lock):
            await asyncio.sleep(_POLL)
        if (status := self.record.status) is None:
            await asyncio.sleep(_GRACE)
        failure = _ABANDONED if status is None else f"the command exited with {status}"
        return self.write(stage="put-back", failure="" if status == 0 else failure)

    async def _roll_back(self) -> Deployment:
        failure = ""
        for unit, good in self._able_to_go_back():
            if (name := unit.spec.name) not in self.record.ran:
                if await self._has_gone_back(unit):
                    continue
                doing = f"running {name}'s `rollback`, to {rollback.target_of(good.snapshot)}"
                self.write(doing, ran=(*self.record.ran, name))
            if name == self.record.ran[-1]:
                failure = await rollback.run(unit, good.snapshot, f"{self.record.began_at} {name}")
            if failure:
                break
        return self.write(stage="put-back", failure=failure)

    async def _put_back(self) -> Deployment:
        record, fixes, looks = self.record, self._parts.fixes, await self._look()
        found = fixes.now(record.fixes)
        unwanted = [fix for fix in found if record.going_back and not self._suits(fix, looks)]
        upstream = {fix.case.id for fix, is_in in (await is_committed(found)).items() if is_in}
        said = [f"left out {fix}: it was made for the newer code" for fix in unwanted]
        try:
            wanted = [fix.case.id for fix in found if fix not in unwanted]
            for fix, how in fixes.put_back(record.fixes, wanted):
                if how == "unfit":
                    remedy = f"`mendd diff {fix.case.id}` shows it"
                    said.append(f"left out {fix}: its lines have changed. {remedy}")
                elif how == "restored":
                    said.append(f"put back {fix}")
                elif fix.case.id in upstream and not record.going_back:
                    said.append(f"{fix} is upstream now")
        except Unwritable as error:
            said.append(f"the kept fixes could not be put back: {error}")
        return self.write(*said, stage="fail" if record.failure else "judge")

    async def _judge(self) -> Deployment:
        record, looks = self.record, await self._look()
        units = self._moved_back(looks) if record.going_back else self._units()
        gate = Gate(self._healer, self._supervisor, units, record.began_at)
        if not record.going_back:
            self.write(*self._changes(looks))
            if failure := await gate.test():
                return self.write(stage="fail", failure=failure)
        if judged := ", ".join(gate.services):
            self.write(f"restarting {judged}, and watching for {gate.window:g} s")
        try:
            self.gate = gate
            if failure := await gate.judge():
                return self.write(stage="fail", failure=failure)
        finally:
            self.gate = None
        verdict = f"{judged} held" if judged else "no service had to be restarted"
        if not record.going_back:
            return self.write(f"deployed: {verdict}", stage="ended", held=True)
        for name in dict.fromkeys((*record.services, *gate.services)):
            await self._close_incidents(name)
        why = f"the deployment by {record.by} failed" if record.is_deploy else record.said[0]
        self._tell("rolled-back", f"{why}. After the rollback, {verdict}")
        return self.write(f"rolled back: {verdict}", stage="ended", held=not record.is_deploy)

    async def _fail(self) -> Deployment:
        record, looks = self.record, await self._look()
        if record.going_back:
            self._tell("needs-human", said := f"the rollback failed: {record.failure}")
            return self.write(said, stage="ended", held=False)
        said = f"the deployment failed: {record.failure}"
        named = [name for name in record.services if name in looks]
        moved = any(code_of(looks[name].snapshot) != record.before.get(name) for name in named)
        if record.status is None or (record.status and not moved):
            return self.write(said, "no service was restarted", stage="ended", held=False)
        if self._able_to_go_back():
            return self.write(said, stage="lift", going_back=True, failure="")
        has_command = any(unit.spec.rollback for unit in self._units())
        why = "there is no good run to go back to" if has_command else "there is no `rollback`"
        return self.write(said, f"it stays in place: {why}", stage="ended", held=False)

    # Going back.

    def _able_to_go_back(self) -> list[tuple[Unit, GoodRun]]:
        """The latest good run first. If only some have visibly changed, only those."""
        units = (unit for unit in self._units() if unit.spec.rollback and unit.replica == 0)
        able = [(unit, good) for unit in units if (good := self._good_run(unit.spec.name))]
        able.sort(key=lambda pair: -pair[1].at)
        before = self.record.before
        changed = [(u, g) for u, g in able if before.get(u.spec.name) != code_of(g.snapshot)]
        return changed or able

    async def _has_gone_back(self, unit: Unit) -> bool:
        """Along with another service, whose `rollback` has been run."""
        if not self.record.ran:
            return False
        now = code_of((await self._parts.looks.at(unit)).snapshot)
        return self._shares_command(unit) or now != self.record.before.get(unit.spec.name)

    def _shares_command(self, unit: Unit) -> bool:
        ran = (each.spec for each in self._units() if each.spec.name in self.record.ran)
        return (unit.spec.rollback, unit.spec.cwd) in {(spec.rollback, spec.cwd) for spec in ran}

    def _suits(self, fix: Fix, looks: dict[str, Look]) -> bool:
        """A fix that was made for the code which is being left may be wrong for the older."""
        name, target = fix.case.service, next(map(self._good_run, self.record.ran), None)
        if not (good := self._good_run(name)) or not target or fix.case.attempt.at < target.at:
            return True
        return code_of(looks[name].snapshot) in (
            code_of(good.snapshot),
            self.record.before.get(name),
        )

    def _moved_back(self, looks: dict[str, Look]) -> list[Unit]:
        """All that the rollback has reached, but those that never left their last good run."""
        record, found = self.record, list[Unit]()
        for unit in self._supervisor.units.values():
            if (name := unit.spec.name) not in looks:
                continue
            code, good = code_of(looks[name].snapshot), self._good_run(name)
            is_named, has_moved = name in record.services, code != record.before.get(name, code)
            can_tell = record.is_deploy if is_named else has_moved
            began_at = clock_time(unit.state.loaded) if unit.state.phase == "running" else math.inf
            never_left = good and code_of(good.snapshot) == code and began_at < good.at
            if (is_named or has_moved or self._shares_command(unit)) and not (
                can_tell and never_left
            ):
                found.append(unit)
        return found

    async def _close_incidents(self, service: str) -> None:
        """Those of the code that has been left. They open again if their faults come back."""
        record, good = self.record, self._good_run(service)
        for incident in self._journal.incidents(*OPEN, service=service):
            is_of_it = incident.changed and incident.code == record.before.get(service)
            never_held = good and not incident.survived and incident.last_seen_at > good.at
            if is_of_it or never_held or incident.opened_at >= record.began_at:
                await self._healer.close_with(incident.id, events.Recovered("by a rollback"))

    # What the stages share.

    def _units(self) -> list[Unit]:
        services = self._supervisor.services
        return [unit for name in self.record.services for unit in services.get(name, ())]

    def _good_run(self, service: str) -> GoodRun | None:
        return deployments.good_run(self._journal.store, service)

    async def _look(self) -> dict[str, Look]:
        return await self._parts.looks.at_all(self._supervisor.services)

    def _neighbours(self, looks: dict[str, Look]) -> list[str]:
        """The services whose files the command may change."""
        ours = {looks[name].checkout for name in self.record.services if name in looks}
        return [name for name, its in looks.items() if any(overlap(its.checkout, o) for o in ours)]

    def _changes(self, looks: dict[str, Look]) -> list[str]:
        goods = {name: self._good_run(name) for name in self.record.services if name in looks}
        pairs = ((good.snapshot, looks[name].snapshot) for name, good in goods.items() if good)
        changes = dict.fromkeys(change for pair in pairs for change in differences(*pair))
        stale = self._supervisor.drift.advice()
        return [*telling.changes(list(changes)), *[f"warning: {stale}"] * bool(stale)]

    def _tell(self, notice: Notice, reason: str) -> None:
        self._parts.tell(notice, (self.record.ran or self.record.services)[0], reason)
