"""A journal with a past, written directly: incidents that ended days ago."""

import time

from msgspec.structs import replace

from mendd.code import diffs
from mendd.store.incident import Attempt, Incident, Step
from mendd.store.journal import DAY
from support.lessons import ZERO, crash_of

BEFORE = "mean = total / n\n"
AFTER = "mean = total / n if n else 0\n"


def add_attempt(journal, attempt):
    incident = journal.incident(attempt.incident)
    attempt = replace(attempt, number=len(incident.attempts) + 1)
    journal.save(replace(incident, attempts=(*incident.attempts, attempt)))
    return attempt


def rewrite(journal, id, attempt=None, **fields):
    """Change an incident's fields, and those of its first attempt."""
    incident = journal.incident(id)
    attempts = tuple(replace(a, **attempt or {}) if a.number == 1 else a for a in incident.attempts)
    journal.save(replace(incident, attempts=attempts, **fields))


def past_incident(journal, *outcomes, days=10, before=BEFORE, after=AFTER, at=None, **fields):
    """Mended and proven, unless `fields` say otherwise. Only the last attempt writes `after`."""
    at = at or time.time() - days * DAY
    crash = fields.pop("crash", None) or crash_of(ZERO, before.strip())
    usual = {"service": "api", "unit": "api", "root": "/srv/app", "output": "raw output"}
    usual |= {"state": "healed", "resolution": "mended", "proven": True, "ended_at": at + 30}
    old = journal.keep_blob(before.encode())
    incident = journal.open(
        Incident(
            crash=crash, opened_at=at, last_seen_at=at, sources={"job.py": old}, **usual | fields
        )
    )
    for number, outcome in enumerate(outcomes, 1):
        text = after if number == len(outcomes) else f"{before}try_{number} = {incident.id}\n"
        new = journal.keep_blob(text.encode())
        add_attempt(
            journal,
            Attempt(
                incident=incident.id,
                at=at,
                drafter="replay",
                outcome=outcome,
                root=incident.root,
                steps=(Step(file="job.py", before=old, after=new, crash=crash, drafter="replay"),),
                diff=diffs.diff("job.py", before, text),
            ),
        )
    run, service = journal.store.run, incident.service
    run("INSERT INTO crash_days VALUES (?, ?, ?)", incident.id, int(at // DAY), incident.count)
    run("INSERT INTO feed VALUES (NULL, ?, 'incident', ?, ?, 'crashed')", at, service, incident.id)
    return journal.incident(incident.id)


def past_call(store, incident, cost):
    row = (incident.opened_at, incident.service, incident.id, cost)
    store.run("INSERT INTO model_calls VALUES (NULL, ?, ?, ?, 'openai/m', '', 100, ?)", *row)
