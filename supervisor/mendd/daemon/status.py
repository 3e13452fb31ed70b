"""What `status` answers."""

import asyncio
import contextlib
import functools
import os
import time
from typing import TYPE_CHECKING, Any

from mendd import __version__
from mendd.process.lifecycle import Phase
from mendd.process.narration import exit_words
from mendd.process.unit import Unit
from mendd.store.database import StoreError

if TYPE_CHECKING:
    from mendd.daemon.main import Daemon
    from mendd.process.usage import Meter, Usage

STATES: dict[Phase, str] = {
    "waiting": "starting",
    "starting": "starting",
    "running": "running",
    "stopping": "stopping",
    "stopped": "stopped",
    "backoff": "backoff",
    "done": "done",
    "failed": "needs-human",
}


async def status(daemon: "Daemon", *, fresh: bool = False) -> dict[str, Any]:
    from mendd.process.usage import Tree

    units = daemon.supervisor.units
    trees = {name: Tree(u.state.pid, u.state.began) for name, u in units.items() if u.state.pid}
    usage = await asyncio.to_thread(_meter().measure, trees, fresh=fresh)
    due, tally = daemon.supervisor.triggers.due, {}
    with contextlib.suppress(StoreError):
        tally = daemon.desk.journal.tally()
    listed = (unit for replicas in daemon.supervisor.services.values() for unit in replicas)
    return {
        "daemon": {
            "pid": os.getpid(),
            "keeper_pid": os.getppid(),
            "version": __version__,
            "config": str(daemon.home.config),
            "started_at": daemon.began,
            "closing": daemon.closing,
            "problems": list(daemon.problems.values()),
        },
        "bank": daemon.desk.bank.status(),
        "incidents": tally,
        "services": [_row(unit, usage.get(unit.name), due.get(unit.name)) for unit in listed],
    }


@functools.cache
def _meter() -> "Meter":
    from mendd.process.usage import Meter

    return Meter()


def _row(unit: Unit, usage: "Usage | None", due: float | None) -> dict[str, Any]:
    state, now = unit.state, time.monotonic()
    next_run = due if state.wanted else None
    last_exit = state.last and {
        "status": state.last.status,
        "text": exit_words(state.last.status),
        "ending": state.last.ending,
        "reason": state.last.reason,
        "at": round(time.time() - (now - state.last.at), 3),
    }
    return {
        "name": unit.name,
        "service": unit.spec.name,
        "state": STATES[state.shown],
        "wanted": state.wanted,
        "pid": state.pid,
        "restarts": state.restarts,
        "uptime": round(now - state.began, 3) if state.pid else None,
        "cpu": usage.cpu if usage and state.pid else None,
        "memory": usage.memory if usage and state.pid else None,
        "healthy": not unit.unhealthy if unit.spec.live and state.phase == "running" else None,
        "last_exit": last_exit,
        "next_run": next_run,
        "detail": detail(unit, next_run),
    }


def detail(unit: Unit, next_run: float | None = None) -> str:
    state, notes = unit.state, list[str]()
    if state.parked and (state.alive or state.deadline):
        notes.append("it is tried again every minute")
    elif state.phase == "waiting":
        notes += unit.holds.values()
    elif state.phase == "starting" and unit.spec.ready:
        notes.append(f"not ready yet: {unit.unhealthy}".removesuffix(": "))
    elif state.phase == "backoff" and state.deadline:
        notes.append(f"next start in {max(state.deadline - time.monotonic(), 0):.1f} s")
    elif state.phase == "stopping":
        notes.append(state.reason)
    elif state.phase == "running" and unit.unhealthy:
        notes.append(f"unhealthy: {unit.unhealthy}")
    if next_run and not state.alive:
        when = time.strftime("%a %d %b %H:%M:%S", time.localtime(next_run))
        notes.append(f"next run {when.removesuffix(':00')}")
    return "; ".join(filter(None, (*notes, unit.problem)))
