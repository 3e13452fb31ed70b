import json

import pytest

from mendd.config.model import Check, Service
from mendd.notify.outages import Uptime, assess
from mendd.process.lifecycle import Exited, Started, State, Unhealthy, step
from support.project import wait_for

UP, CRASH = Started(1), Exited(1)
SERVER = {"ready": Check(log="ready")}
RUNS = [(0, "start"), (0, UP)]


def notices(events, **settings):
    """When the verdict changes, as (second, notice), for a replica that meets these events."""
    spec = Service(name="api", command="api", cwd="/", **settings)
    state, uptime, due, told, events = State(), Uptime(), None, [], list(events)
    while events or due:
        if due and (not events or due <= events[0][0]):
            now = due
        else:
            now, event = events.pop(0)
            state, _ = step(spec, state, event, now)
        was, (uptime, due) = uptime, assess(spec, [state], uptime, now)
        if uptime.down != was.down:
            told.append((round(now), "down" if uptime.down else "recovered"))
    return told


def crash_loop(times, every):
    moments = [(n * every + 1, (n + 1) * every) for n in range(times)]
    return [e for died, due in moments for e in ((died, CRASH), (due, "timeout"), (due, UP))]


@pytest.mark.parametrize(
    ("events", "settings"),
    [
        ([*RUNS, (100, CRASH), (100, UP)], {}),
        ([*RUNS, (1, CRASH), (1.2, "timeout"), (1.2, UP)], {}),
        ([*RUNS, (100, "stop"), (105, Exited(-15))], {}),
        ([*RUNS, (1, CRASH), (2, "stop")], {}),
        ([*RUNS, (50, "ready")], SERVER),
        ([*RUNS, (50, "ready"), (51, CRASH), (52, "timeout"), (52, UP), (53, "ready")], SERVER),
        ([*RUNS, (50, CRASH), (50, UP), (99, "restart"), (150, CRASH), (150, UP)], {}),
        ([*RUNS, (1, Exited(0))], {}),
        ([*RUNS, (1, CRASH)], {"schedule": "* * * * *"}),
    ],
    ids=[
        "one crash",
        "one early crash",
        "a stop",
        "a stop in backoff",
        "a slow start",
        "a slow start and one crash",
        "a slow restart, long after a crash",
        "finishing",
        "a scheduled job",
    ],
)
def test_what_is_no_outage(events, settings):
    assert notices(events, **settings) == []


@pytest.mark.parametrize(
    ("events", "settings", "expected"),
    [
        ([*RUNS, *crash_loop(5, 4)], {}, [(14, "down"), (50, "recovered")]),
        ([*RUNS, (1, CRASH), (1, "park")], {}, [(1, "down")]),
        ([*RUNS, (1, CRASH)], {"backoff_min": 60, "backoff_max": 60}, [(1, "down")]),
        ([*RUNS, (99, CRASH)], {"restart": "never"}, [(99, "down")]),
        ([*RUNS, (1, "ready"), (99, CRASH), (99, UP)], SERVER, [(109, "down")]),
        ([*RUNS, (99, Unhealthy("hung"))], {}, [(109, "down")]),
        ([(0, "hold"), (0, "start")], {}, [(80, "down")]),
        (
            [*RUNS, (1, CRASH), (20, "stop"), (500, "start"), (500, UP)],
            {},
            [(11, "down"), (530, "recovered")],
        ),
    ],
    ids=[
        "a crash loop",
        "parked",
        "a long backoff",
        "never restarted",
        "not ready again",
        "hung",
        "waiting for another",
        "stopped while down",
    ],
)
def test_an_outage(events, settings, expected):
    assert notices(events, **settings) == expected


def test_a_service_is_up_while_any_replica_serves():
    spec = Service(name="api", command="api", cwd="/", replicas=2)
    failed, running = (State(phase=phase, wanted=True) for phase in ("failed", "running"))
    assert not assess(spec, [failed, running], Uptime(), 99)[0].down
    assert assess(spec, [failed, failed], Uptime(), 99)[0].down


def test_an_outage_is_told_across_a_dead_receiver_and_a_killed_daemon(project):
    hook = {"command": "touch tried; test -e open && cat >> told", "on": ["down", "recovered"]}
    service = {"command": "test -e well && exec sleep 600", "heal": "off", "window": 0.2}
    project.up({"notify": hook}, api=service | {"backoff_min": 60, "backoff_max": 60})
    wait_for((project.root / "tried").exists)
    project.kill_daemon()
    project.write("open", "")
    project.write("well", "")
    project.mendd("restart", "api")
    wait_for(lambda: "recovered" in project.read("told"))
    told = [json.loads(line) for line in project.lines("told")]
    assert [(each["event"], each["service"], each["incident"]) for each in told] == [
        ("down", "api", None),
        ("recovered", "api", None),
    ]
