"""The few things that the daemon does by the clock."""

import asyncio
import contextlib
import time
from typing import Any

import msgspec

from mendd.base.worker import call_worker
from mendd.errors import MenddError
from mendd.heal import backups
from mendd.heal.desk import Desk
from mendd.heal.healer import Healer
from mendd.store.incident import OPEN
from mendd.store.journal import DAY

_NIGHT = 3 * 3600  # local time
_CONSOLIDATION_TIME = 3600  # seconds; what is left waits for the next night


async def nightly(desk: Desk) -> None:
    while True:
        with contextlib.suppress(MenddError, OSError):
            prune_backups(desk)
        now = time.localtime()
        await asyncio.sleep((_NIGHT - now.tm_hour * 3600 - now.tm_min * 60) % DAY or DAY)
        try:
            await consolidate(desk)
        except MenddError as error:
            desk.feed.add("problem", f"memory was not consolidated: {error}")


async def consolidate(desk: Desk, dry_run: bool = False) -> dict[str, Any]:
    """In a worker, since scoring variants can keep a core busy for minutes."""
    if not (database := desk.journal.store.path):
        raise MenddError("The database is not in use. `mendd status` says why.")
    config = msgspec.to_builtins(desk.config)
    request = {"database": str(database), "config": config, "dry_run": dry_run}
    changes: dict[str, Any] = await call_worker(
        "mendd.learn.consolidation.run", request, _CONSOLIDATION_TIME
    )
    if "problem" in changes:
        raise MenddError(changes["problem"])
    if changes["summary"] and not dry_run:
        desk.feed.add("consolidated", changes["summary"])
        for each in changes["proposals"]:
            text = f"a fix has worked in several services; `{each['command']}` widens its scope"
            desk.feed.add("consolidated", text)
    return changes


def prune_backups(desk: Desk) -> None:
    """By age, but never while an incident is open or its fix unproven."""
    if not desk.home.backups.is_dir():
        return
    journal = desk.journal
    needed = {incident.id for incident in journal.incidents(*OPEN)}
    needed |= {incident.id for incident in journal.incidents("healed") if not incident.proven}
    needed |= {attempt.incident for attempt in journal.exposed()}
    older_than = time.time() - desk.config.heal.keep_backups
    if pruned := backups.prune(desk.home.backups, older_than, needed):
        desk.feed.add("pruned", f"pruned {pruned} old backups")


async def ask_bank_again(healer: Healer) -> None:
    """What another host learns later must still reach an incident that waits here."""
    while healer.desk.config.memory.hindsight_url:
        await asyncio.sleep(healer.desk.config.memory.sync_interval)
        with contextlib.suppress(MenddError):
            healer.review()
