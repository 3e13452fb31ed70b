"""Counts and amounts from the journal, for the status, the weekly report and the metrics."""

import time
from collections.abc import Iterator

from mendd.store.database import Store
from mendd.store.journal import DAY

HOUR = 3600
# What is added to which figure: rows of (service, time, amount), from the time ?1 on.
_AMOUNTS = {
    "crashes": f"""SELECT service, day * {DAY} AS at, crashes
        FROM crash_days JOIN incidents ON id = incident WHERE at >= ?1""",
    "first_crashes": f"""SELECT service, min(day) * {DAY} AS at, 1
        FROM crash_days JOIN incidents ON id = incident
        GROUP BY service, fingerprint HAVING at >= ?1""",
    "survived": f"SELECT service, hour * {HOUR} AS at, errors FROM error_hours WHERE at >= ?1",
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


def amounts(store: Store, since: float) -> Iterator[tuple[str, str, float, float]]:
    """Each amount that counts towards a figure: the figure, the service, when, and how much."""
    for figure, query in _AMOUNTS.items():
        for service, at, amount in store.rows(query, since):
            yield figure, service, at, amount


def incident_counts(store: Store) -> list[tuple[str, str, int]]:
    """For each service and state, how many incidents there are."""
    return store.rows("SELECT service, state, count(*) FROM incidents GROUP BY 1, 2 ORDER BY 1")


def count_survived(store: Store, service: str, unit: str, errors: int) -> None:
    store.run(
        "INSERT INTO error_hours VALUES (?, ?, ?, ?)"
        " ON CONFLICT (hour, service, unit) DO UPDATE SET errors = errors + excluded.errors",
        *(int(time.time() // HOUR), service, unit, errors),
    )


def survived(store: Store, since: float = 0) -> dict[str, int]:
    """How many errors each replica has survived in the hours that began after `since`."""
    query = "SELECT unit, sum(errors) FROM error_hours WHERE hour > ? GROUP BY unit"
    return dict(store.rows(query, int(since // HOUR)))
