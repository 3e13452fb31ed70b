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
_CORRECTION = 3 * 3600  # A clock set back further than this was wrong, and is believed at once.


def next_slot(expression: str, after: float) -> float | None:
    """In an hour that the clocks repeat, cronsim can name its first pass, which is over."""
    slots = CronSim(expression, datetime.fromtimestamp(after, _local_zone()))
    return next((slot.timestamp() for slot in slots if slot.timestamp() > after), None)


async def keep_schedule(
    expression: str, due: float | None, fire: Callable[[], None], plan: Callable[[float], None]
) -> None:
    """Call `fire` once a slot. If the clock is set ahead, once for all that it skipped."""
    due = due or next_slot(expression, time.time())
    while due is not None:
        plan(due)
        before = time.time()
        await asyncio.sleep(min(max(due - before, 0), _LOOK_AT_CLOCK))
        now = time.time()
        if now >= due:
            fire()
        if now >= due or _starts_over(expression, set_back=before - now):
            due = next_slot(expression, now)


def _starts_over(expression: str, set_back: float) -> bool:
    """As in cron: a job for every hour keeps its pace, and one at a set hour is not repeated."""
    every_hour = expression.split()[-4].startswith("*")
    return set_back > (0 if every_hour else _CORRECTION)


def _local_zone() -> tzinfo | None:
    """With its rules, where they can be found, so that summer time is handled as cron does."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        if name := os.environ.get("TZ"):
            return ZoneInfo(name.removeprefix(":"))
        with open("/etc/localtime", "rb") as rules:
            return ZoneInfo.from_file(rules)
    return datetime.now().astimezone().tzinfo
