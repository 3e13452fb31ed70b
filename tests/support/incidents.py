"""Incidents and events made up for the pure parts of healing."""

from mendd.crash.model import Crash
from mendd.store.incident import Attempt, Incident, Step, TrialRun

CRASH = Crash(
    runtime="python",
    type="KeyError",
    message="'amount'",
    file="app.py",
    line=3,
    cause="code",
    fingerprint="f1",
)
RUN = TrialRun(keeper="k", unit="app", applied=1)


def a_step(**fields):
    usual = {"file": "app.py", "before": "old", "after": "new", "crash": CRASH, "change": "c1"}
    return Step(**usual | {"drafter": "replay", "precedents": ("p1",)} | fields)


def an_attempt(outcome="queued", *steps, **fields):
    usual = {"incident": 1, "number": 1, "at": 0, "drafter": "replay", "root": "/srv", "diff": ""}
    if outcome == "trial":
        usual |= {"trial": RUN, "exposed": fields.get("drafter") != "person"}
    return Attempt(outcome=outcome, steps=steps or (a_step(),), **usual | fields)


def an_incident(state="healing", *attempts, **fields):
    usual = {"id": 1, "service": "app", "unit": "app", "root": "/srv", "crash": CRASH}
    usual |= {"opened_at": 0, "last_seen_at": 0, "sources": {"app.py": "old"}}
    return Incident(state=state, attempts=attempts, **usual | fields)
