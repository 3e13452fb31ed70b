"""Taking snapshots of services, in batches and off the event loop."""

import asyncio

from mendd.base.tasks import Tasks
from mendd.deploy import packages
from mendd.deploy.snapshots import Look, Wanted, look_at, same_python
from mendd.process.unit import Unit
from mendd.store import deployments
from mendd.store.database import Store

_GATHER = 0.02  # seconds in which others may join a batch


class Looks:
    def __init__(self, store: Store) -> None:
        self._store, self._tasks = store, Tasks()
        self._waiting: dict[asyncio.Future[Look], Wanted] = {}

    async def at(self, unit: Unit, *, just_started: bool = False) -> Look:
        """At what it would run if it were started now."""
        salt = deployments.salt(self._store)
        answer: asyncio.Future[Look] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = Wanted(unit.spec, self._python(unit, salt, just_started))
        if "batch" not in self._tasks:
            self._tasks.start("batch", self._answer(salt))
        return await answer

    async def at_all(self, services: dict[str, list[Unit]]) -> dict[str, Look]:
        names = list(services)
        found = await asyncio.gather(*(self.at(services[name][0]) for name in names))
        return dict(zip(names, found, strict=True))

    async def close(self) -> None:
        await self._tasks.close()

    def _python(self, unit: Unit, salt: bytes, just_started: bool) -> deployments.Python:
        """Only a process shows what a wrapper script starts, and an old one may be out of date."""
        spec, pid = unit.spec, unit.state.pid
        if just_started and pid and (running := packages.python_of(spec, pid)).program:
            return running
        good = deployments.good_run(self._store, spec.name)
        if good and same_python(good.snapshot, spec, salt):
            return good.snapshot.python
        return packages.python_of(spec, None)

    async def _answer(self, salt: bytes) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER)
            batch, self._waiting = self._waiting, {}
            try:
                looks = await asyncio.to_thread(look_at, list(batch.values()), salt)
                for answer, look in zip(batch, looks, strict=True):
                    if not answer.done():
                        answer.set_result(look)
            except Exception as error:
                for answer in (each for each in batch if not each.done()):
                    answer.set_exception(error)
