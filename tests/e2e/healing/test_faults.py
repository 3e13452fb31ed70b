"""Kill the daemon, or fail its write, at each step of a heal, a rollback and an undo."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest

import support.project
from mendd.errors import MenddError
from mendd.store.database import Store
from mendd.store.journal import Journal
from support.healing import CRASHES_LATER, broken_service, learned, outcomes, source, teach_rename
from support.project import Project, wait_for

HOOK = Path(support.project.__file__).with_name("faults")
MOST_STEPS = {"heal": 35, "rollback": 39, "undo": 13}  # a test below keeps these true
EVERY_FAULT = [
    (story, how, at)
    for story, steps in MOST_STEPS.items()
    for how in ("kill", "ENOSPC", "EIO")
    for at in range(1, steps + 1)
]
SAMPLE = [*random.Random(1).sample(EVERY_FAULT, 9), ("undo", "EIO", 4)]


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    teach_rename(taught := Project(tmp_path_factory.mktemp("taught")))
    return taught.home.database


def play(project, memory, story, how, at):
    """Returns the old and the new bytes, and whether an undo was answered."""
    plan = project.root / "plan.json"
    project.env |= {"PYTHONPATH": str(HOOK), "FAULT_PLAN": str(plan)}
    project.home.make_state()
    shutil.copy(memory, project.home.database)
    then = CRASHES_LATER if story == "rollback" else ""
    # It is not restarted by itself, so that the same steps come in the same order.
    app = broken_service(project, then, restart="never", rerun_safe=True, window=30)
    old = source(project)
    new = old.replace(b"gauge.poll", b"gauge.sample")
    if story == "undo":
        project.up(app=app).wait_incident("healed")
    plan.write_text(json.dumps({"at": at, "how": how, "source": str(project.root / "app/main.py")}))
    if story != "undo":
        project.up(app=app)
        return old, new, False
    with contextlib.suppress(MenddError):
        return old, new, bool(project.call("undo", id=1))
    return old, new, False


def at_rest(project):
    incidents = project.incidents()
    with contextlib.closing(Store(project.home.database)) as store:
        exposed = Journal(store).unkept()
    settled = incidents and incidents[0]["state"] in ("healed", "needs-human") and not exposed
    return settled and incidents == project.incidents() and incidents


def check_fault(project, memory, story, how, at):
    old, new, undo_answered = play(project, memory, story, how, at)
    [incident] = wait_for(lambda: at_rest(project), "the incident to settle")
    kept = "kept" in outcomes(incident)

    if (at_the_fault := project.root / "plan.fired").exists():
        assert at_the_fault.read_bytes() in (old, new)
    assert source(project) == (new if kept else old)
    assert (incident["state"] == "healed", len(learned(project))) == (kept, int(kept))
    assert not (kept and (story == "rollback" or undo_answered))
    assert project.call("precedents")[-1]["losses"] == 0 or story != "heal"
    if how == "kill":
        assert not list((project.root / "app").glob(".*"))
        expected = {
            "heal": [["kept"]],
            "rollback": [["rolled-back"]],
            "undo": [["kept"], ["undone"]],
        }
        assert outcomes(incident) in expected[story]


@pytest.mark.parametrize(("story", "how", "at"), SAMPLE)
def test_a_sample_of_faults_leaves_source_and_store_in_agreement(project, memory, story, how, at):
    check_fault(project, memory, story, how, at)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("story", "how", "at"), EVERY_FAULT)
def test_every_fault_leaves_source_and_store_in_agreement(project, memory, story, how, at):
    check_fault(project, memory, story, how, at)


@pytest.mark.parametrize("story", MOST_STEPS)
def test_the_faults_cover_every_step(project, memory, story):
    play(project, memory, story, "kill", at=0)
    wait_for(lambda: at_rest(project))
    steps = project.lines("plan.steps")
    assert {"commit", "open", "fsync"} <= set(steps)
    assert MOST_STEPS[story] - 2 <= len(steps) <= MOST_STEPS[story], steps
