"""The few things that the daemon does by the clock."""

import asyncio
import contextlib
import time

from mendd.errors import MenddError
from mendd.heal import backups
from mendd.heal.desk import Desk
from mendd.heal.healer import Healer
from mendd.memory.incident import OPEN
from mendd.memory.journal import DAY

_NIGHT = 3 * 3600  # local time


async def nightly(desk: Desk) -> None:
    while True:
        with contextlib.suppress(MenddError, OSError):
            prune_backups(desk)
        now = time.localtime()
        await asyncio.sleep((_NIGHT - now.tm_hour * 3600 - now.tm_min * 60) % DAY or DAY)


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
