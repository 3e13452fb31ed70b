"""Figures for each service and week. They come from what consolidation never expires."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from mendd.store.database import Store
from mendd.store.journal import DAY

MOST_WEEKS = 520

# What is added to which figure: rows of (service, time, amount), from the time ?1 on.
_AMOUNTS = {
    "crashes": f"""SELECT service, day * {DAY} AS at, crashes
        FROM crash_days JOIN incidents ON id = incident WHERE at >= ?1""",
    "first_crashes": f"""SELECT service, min(day) * {DAY} AS at, 1
        FROM crash_days JOIN incidents ON id = incident
        GROUP BY service, fingerprint HAVING at >= ?1""",
    "mended": """SELECT service, json_extract(doc, '$.ended_at') AS at, 1 FROM incidents
        WHERE at >= ?1 AND json_extract(doc, '$.resolution') = 'mended'""",
    "rolled_back": """SELECT service, json_extract(attempts.doc, '$.at') AS at, 1
        FROM attempts JOIN incidents ON id = incident
        WHERE outcome IN ('rolled-back', 'withdrawn', 'undone') AND at >= ?1""",
    "escalated": """SELECT service, json_extract(doc, '$.escalated_at') AS at, 1 FROM incidents
        WHERE at >= ?1""",
    # An incident that recovers is opened again by its next crash, perhaps weeks later. Its age
    # is then no time to recovery, and a day without a crash gives that away.
    "recovery": """SELECT service, json_extract(doc, '$.ended_at') AS at,
            json_extract(doc, '$.ended_at') - json_extract(doc, '$.opened_at')
        FROM incidents WHERE at >= ?1 AND CASE json_extract(doc, '$.resolution')
            WHEN 'recovered' THEN
                (SELECT max(day) - min(day) < count(*) FROM crash_days WHERE incident = id)
            ELSE json_extract(doc, '$.resolution') IN ('mended', 'person') END""",
    "model_cost": "SELECT service, at, cost FROM model_calls WHERE at >= ?1 AND cost",
}


class Week(Struct, frozen=True, kw_only=True):
    week: str  # ISO, in UTC, as in 2026-W51
    crashes: int
    repeats: int  # of the crashes, those that the service had had before
    mended: int
    rolled_back: int
    escalated: int
    recovery_seconds: float | None  # the median
    model_cost: float  # dollars


class ServiceWeeks(Struct, frozen=True):
    name: str
    weeks: list[Week]


class Report(Struct, frozen=True):
    weeks: list[str]  # oldest first
    services: list[ServiceWeeks]


def report(store: Store, weeks: int, now: float | None = None) -> Report:
    """This week and those before it, for every service that has ever had an incident."""
    now = now or time.time()
    monday = (now // DAY - time.gmtime(now).tm_wday) * DAY
    starts = [monday - back * 7 * DAY for back in reversed(range(weeks))]
    labels = [_week_of(start) for start in starts]
    amounts: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    for figure, query in _AMOUNTS.items():
        for service, at, amount in store.rows(query, starts[0]):
            amounts[service, _week_of(at), figure].append(amount)

    def weeks_of(service: str) -> Iterator[Week]:
        for label in labels:
            found = {figure: amounts.get((service, label, figure), []) for figure in _AMOUNTS}
            crashes, waits = int(sum(found["crashes"])), found["recovery"]
            yield Week(
                week=label,
                crashes=crashes,
                repeats=max(crashes - len(found["first_crashes"]), 0),
                mended=len(found["mended"]),
                rolled_back=len(found["rolled_back"]),
                escalated=len(found["escalated"]),
                recovery_seconds=round(max(_median(waits), 0.0), 3) if waits else None,
                model_cost=round(sum(found["model_cost"], 0.0), 6),
            )

    names = store.rows("SELECT DISTINCT service FROM incidents ORDER BY service")
    return Report(labels, [ServiceWeeks(name, list(weeks_of(name))) for (name,) in names])


def report_from(database: Path | None, weeks: int) -> Report:
    """With a connection of its own, so that it can run in a thread."""
    with contextlib.closing(Store(database)) as store:
        return report(store, weeks)


def _median(values: list[float]) -> float:
    import statistics  # slow to import, and the daemon loads this module at its start

    return statistics.median(values)


def _week_of(at: float) -> str:
    return time.strftime("%G-W%V", time.gmtime(at))
