"""Starting a job at the slots of its cron expression, in local time."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim

_LOOK_AT_CLOCK = 60  # seconds: the wall clock can be set, and a sleep would not notice


def next_slot(expression: str, after: float) -> float | None:
    slot = next(CronSim(expression, datetime.fromtimestamp(after, _local_zone())), None)
    return slot.timestamp() if slot else None


async def keep_schedule(
    expression: str, due: float | None, fire: Callable[[], None], plan: Callable[[float], None]
) -> None:
    """Call `fire` once a slot. A clock set back repeats none; one set ahead fires only once."""
    due = due or next_slot(expression, time.time())
    while due is not None:
        plan(due)
        while (left := due - time.time()) > 0:
            await asyncio.sleep(min(left, _LOOK_AT_CLOCK))
        fire()
        due = next_slot(expression, max(due, time.time()))


def _local_zone() -> tzinfo | None:
    """With its rules, where they can be found, so that summer time is handled as cron does."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        if name := os.environ.get("TZ"):
            return ZoneInfo(name.removeprefix(":"))
        with open("/etc/localtime", "rb") as rules:
            return ZoneInfo.from_file(rules)
    return datetime.now().astimezone().tzinfo
