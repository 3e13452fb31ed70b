"""What starts or restarts a service besides its own exit: schedule, watch and memory limit."""

import asyncio
import os
import re
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from mendd.base.tasks import Tasks
from mendd.home import Home
from mendd.process.launch import fill
from mendd.process.lifecycle import State, Unhealthy
from mendd.process.unit import Unit

_MEMORY_INTERVAL = 1
_ROTATED = re.compile(r"\.\d+$")


class Triggers:
    """Each imports its library, and runs a task, only for a service that asks for it."""

    def __init__(
        self, home: Home, units: dict[str, Unit], note: Callable[[Unit, str, str], None]
    ) -> None:
        self.due: dict[str, float] = {}
        self.tasks = Tasks()
        self._home, self._units, self._note = home, units, note
        self._logs: set[str] = set()
        self._own_writes: dict[str, tuple[int, int, int] | None] = {}

    def attach(self, unit: Unit, *, resume: bool = False) -> None:
        self.detach(unit)
        if unit.spec.log_file:
            self._logs.add(os.path.realpath(fill(unit.spec.log_file, unit.replica)))
        if unit.spec.schedule:
            memo = unit.keeper.hello.memos.get(f"/due/{unit.name}") if resume else None
            due = msgspec.json.decode(memo) if memo else None
            self.tasks.start((unit, "schedule"), self._schedule(unit, unit.spec.schedule, due))
        if unit.spec.watch:
            self.tasks.start((unit, "watch"), self._watch(unit))
        if unit.spec.max_memory and "memory" not in self.tasks:
            self.tasks.start("memory", self._limit_memory())

    def detach(self, unit: Unit) -> None:
        self.due.pop(unit.name, None)
        self.tasks.cancel((unit, "schedule"))
        self.tasks.cancel((unit, "watch"))

    def wrote(self, path: str) -> None:
        """mendd has just written this file: that is not a change to restart for."""
        self._own_writes[path] = _signature(path)

    async def _schedule(self, unit: Unit, expression: str, due: float | None) -> None:
        from mendd.process.schedule import keep_schedule

        def fire() -> None:
            if unit.state.alive:
                self._note(unit, "skipped", "skipped a scheduled run: the last one is still going")
            elif unit.state.wanted:
                unit.send("start")

        def plan(due: float) -> None:
            self.due[unit.name] = due
            unit.keeper.remember(f"/due/{unit.name}", due)

        await unit.keeper.sync()  # The last run may have ended while there was no daemon.
        await keep_schedule(expression, due, fire, plan)

    async def _watch(self, unit: Unit) -> None:
        from mendd.process.watch import watching

        def changed(paths: list[str]) -> None:
            theirs = [
                p for p in paths if self._own_writes.get(os.path.realpath(p), 0) != _signature(p)
            ]
            if theirs and unit.state.wanted and not unit.spec.schedule:
                more = f" and {len(theirs) - 1} more" if len(theirs) > 1 else ""
                first = os.path.relpath(theirs[0], folder)
                self._note(unit, "changed", f"restarting: {first}{more} changed")
                unit.send("restart")

        def moved(_: State) -> bool:  # `cwd` may be a link to the current release.
            return os.path.realpath(unit.spec.cwd) != folder

        try:
            while True:
                folder = os.path.realpath(unit.spec.cwd)
                with watching(replace(unit.spec, cwd=folder), self._is_ours, changed):
                    await unit.until(moved)
        except OSError as error:
            unit.problem = f"cannot watch its files: {error.strerror or error}"
            self._note(unit, "problem", unit.problem)

    def _is_ours(self, path: str) -> bool:
        """Whether mendd writes this file as it runs. Called in the watcher's thread."""
        folders = (self._home.state, self._home.backups, self._home.rules)
        unrotated = _ROTATED.sub("", path)
        return path.startswith(tuple(f"{f}/" for f in folders)) or not self._logs.isdisjoint(
            (path, unrotated)
        )

    async def _limit_memory(self) -> None:
        from mendd.process.usage import exceeds

        while limited := [unit for unit in self._units.values() if unit.spec.max_memory]:
            everyone = [unit.state.pid for unit in self._units.values() if unit.state.pid]
            for unit in limited:
                if (pid := unit.state.pid) and (limit := unit.spec.max_memory):
                    used = await asyncio.to_thread(exceeds, pid, everyone, limit)
                    if used and unit.state.pid == pid:
                        reason = f"over max_memory: {used >> 20} MB of {limit >> 20} MB"
                        unit.send(Unhealthy(reason))
            await asyncio.sleep(_MEMORY_INTERVAL)


def _signature(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
