"""Servers with several workers, each of which meets the same fault as it starts."""

import random
import traceback
from pathlib import Path

import pytest

from mendd.crash.read import read_crash

ROOT = Path("/srv/app")
GUNICORN = (Path(__file__).parent / "more-logs/py-gunicorn-two-workers.log").read_text()
APP = """
def setting(name):
    return {}[name]
def load(wrap):
    try:
        setting(NAME)
    except KeyError as error:
        if wrap:
            raise RuntimeError("no settings") from error
        raise
def subprocess_started():
    load(WRAP)
"""


def writes(wrap, name="total"):
    """The pieces in which Python prints the worker's traceback."""
    app = {"WRAP": wrap, "NAME": name}
    exec(compile(APP, "/srv/app/app.py", "exec"), app)
    with pytest.raises(Exception) as caught:
        app["subprocess_started"]()
    return ["Process SpawnProcess-1:\n", *traceback.format_exception(caught.value)]


def mixed(workers, chance):
    workers, log = [list(each) for each in workers], ""
    while workers := [each for each in workers if each]:
        log += chance.choice(workers).pop(0)
    return log


def reading(log, status=0):
    crash = read_crash(log.encode(), root=ROOT, exit_status=status)
    return crash.headline, crash.file, crash.line, crash.fingerprint


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("count", [2, 3, 8])
def test_tracebacks_read_as_one_however_they_are_mixed(wrap, count):
    chance, whole = random.Random(1), writes(wrap)
    for _ in range(100):
        killed = whole[: chance.choice([0, chance.randrange(len(whole))])]
        log = mixed([whole] * count, chance) + mixed([killed] * 2, chance)
        assert reading(log) == reading("".join(whole))
        assert reading(mixed([whole] * (count - 1) + [killed], chance)) == reading("".join(whole))


def test_workers_may_differ_in_the_value_that_they_fail_on():
    chance = random.Random(1)
    logs = (mixed([writes(False, "a"), writes(False, "b")], chance) for _ in range(100))
    assert {reading(log)[1:] for log in logs} == {reading("".join(writes(False)))[1:]}


def test_gunicorn_reads_as_its_workers_fault_however_it_ends():
    workers, header, halt = GUNICORN.rpartition("exited with code 3.\n")
    said = "[2026-12-25 20:12:57 +0000] [1] [ERROR] Reason: Worker failed to boot.\n"
    noise = "".join(f"loading plugin {n}\n" for n in range(50))
    readings = {
        reading(GUNICORN, 1),
        reading(workers + header + said, 3),
        reading(workers + header + noise + said, 3),
        reading(halt + workers + header, 1),
    }
    assert [each[:3] for each in readings] == [("KeyError: 'total'", "app.py", 3)]
