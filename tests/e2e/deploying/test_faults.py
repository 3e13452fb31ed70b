"""Kill the daemon, or fail its write, at each step of a deployment and of a rollback."""

import contextlib
import json
import random
from pathlib import Path

import pytest

import support.project
from mendd.store import deployments
from mendd.store.database import Store
from support.deploying import GOOD, MENDABLE, PULL, RESET, head, push, version, with_a_kept_fix
from support.project import wait_for

HOOK = Path(support.project.__file__).with_name("faults")
FAILS = MENDABLE.replace('print("version 1")', 'print({}["rate"])')
MOST_STEPS = {"deploy": 30, "bad-deploy": 60, "rollback": 26}  # a test below keeps these true
EVERY_FAULT = [
    (story, how, at)
    for story, steps in MOST_STEPS.items()
    for how in ("kill", "ENOSPC", "EIO")
    for at in range(1, steps + 1)
]


def play(project, story, how, at):
    """Returns the command's exit status, and the commits before and after the deployment."""
    plan = project.root / "plan.json"
    project.env |= {"PYTHONPATH": str(HOOK), "FAULT_PLAN": str(plan)}
    # It is not restarted by itself, so that the same steps come in the same order.
    origin = with_a_kept_fix(project, rollback=RESET, backoff_min=600, backoff_max=600)
    project.write("app/.gitignore", "__pycache__\n# Ada was here.\n")
    old, new = head(origin), push(origin, FAILS if story == "bad-deploy" else version(2, MENDABLE))
    plan.write_text(json.dumps({"at": at, "how": how, "source": str(project.root / "app/main.py")}))
    command = ("rollback", "app") if story == "rollback" else ("deploy", "--", *PULL)
    status = project.mendd(*command, status=None).returncode
    wait_for(lambda: all(each.stage == "ended" for each in records(project)), "it to end")
    return status, old, new, head(origin, "../app")


def records(project):
    with contextlib.closing(Store(project.home.database)) as store:
        return deployments.recent(store)


def check_fault(project, story, how, at):
    status, old, new, now = play(project, story, how, at)
    if (at_the_fault := project.root / "plan.fired").exists():
        whole = [MENDABLE, version(2, MENDABLE), FAILS]
        assert at_the_fault.read_text().replace("gauge.sample", "gauge.poll") in whole
    assert project.read("app/main.py") == (GOOD if now == old else version(2))
    assert "Ada was here" in project.read("app/.gitignore")
    assert project.wait_state("app", "running")
    assert project.incidents()[0]["state"] == "healed"
    assert project.lines("rollbacks") in ([], [old])
    if at != 1:  # The first step is to write down that it was asked for.
        expected = {"deploy": (0, new, 0), "bad-deploy": (1, old, 1), "rollback": (0, old, 1)}
        assert (status, now, len(project.lines("rollbacks"))) == expected[story]
    assert not list((project.root / "app").glob(".*.mendd-*")) or how != "kill"


@pytest.mark.parametrize(("story", "how", "at"), random.Random(1).sample(EVERY_FAULT, 3))
def test_a_sample_of_faults_loses_no_fix_and_no_edit(project, story, how, at):
    check_fault(project, story, how, at)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("story", "how", "at"), EVERY_FAULT)
def test_no_fault_loses_a_fix_or_an_edit(project, story, how, at):
    check_fault(project, story, how, at)


@pytest.mark.exhaustive
@pytest.mark.parametrize("story", MOST_STEPS)
def test_the_faults_cover_every_step(project, story):
    play(project, story, "kill", at=0)
    steps = project.lines("plan.steps")
    assert {"commit", "open", "fsync"} <= set(steps)
    assert MOST_STEPS[story] - 3 <= len(steps) <= MOST_STEPS[story], steps
