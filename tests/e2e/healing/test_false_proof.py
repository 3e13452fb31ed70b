"""A verdict is about the bytes that ran, whatever else happens to the tree meanwhile."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from mendd.heal.intake import MOST_ALIKE
from support.healing import (
    CRASHES_LATER,
    STAYS_UP,
    broken_service,
    learned,
    outcomes,
    source,
    teach_rename,
    until_file,
    wait_on_trial,
    wait_outcome,
)
from support.project import wait_for


@pytest.mark.parametrize(
    "way", [{"cwd": "current"}, {"cwd": ".", "command": "python current/main.py"}]
)
def test_a_link_that_moves_during_the_test_gives_no_verdict(project, way):
    teach_rename(project)
    marks = project.root
    test = f"touch {marks}/testing; until [ -e {marks}/go ]; do sleep 0.02; done"
    app = broken_service(project, folder="one", test=test) | way
    before = source(project, "one")
    project.write("two/main.py", "import time\n" + STAYS_UP)
    (project.root / "current").symlink_to("one")
    project.up(app=app)
    wait_for((marks / "testing").exists)
    (link := project.root / "next").symlink_to("two")
    link.replace(project.root / "current")
    project.write("go", "")
    wait_outcome(project, "stale")
    wait_for(lambda: source(project, "one") == before)
    assert project.wait_incident("closed")["resolution"] == "person"
    assert learned(project) == []


def test_a_snapshot_by_hard_links_is_no_edit(project):
    teach_rename(project)
    app = broken_service(project, until_file("go") + CRASHES_LATER, window=60)
    before = source(project)
    wait_on_trial(project.up(app=app))
    subprocess.run(["cp", "-al", "app", "snapshot"], cwd=project.root, check=True)
    project.write("app/go", "")
    assert outcomes(project.wait_incident("needs-human")) == ["rolled-back"]
    assert source(project) == before


@pytest.mark.parametrize("holds", [False, True])
def test_another_projects_trial_teaches_this_one_nothing(project, make_project, holds):
    teach_rename(project)
    ending = "if os.environ.get('FAIL'):\n    " + CRASHES_LATER
    app = broken_service(project, until_file("go") + ending, window=60, autostart=False)
    other = make_project("other")
    other.up(app=app | {"cwd": str(project.root / "app"), "autostart": True, "window": 1})
    other.wait_state("app", "needs-human")
    project.up(app=app | {"env": {"FAIL": "" if holds else "1"}})
    project.call("start", names=["app"], wait=False)
    wait_on_trial(project)
    wait_for(lambda: "another project" in other.incidents()[0]["reason"])
    project.write("app/go", "")
    if holds:
        assert other.wait_incident("closed")["resolution"] == "mended"
    else:
        wait_for(lambda: "no precedent" in other.incidents()[0]["reason"])
        assert other.incidents()[0]["attempts"] == []
    assert other.precedents() == []


def test_undoing_a_fix_does_not_mend_a_later_crash_on_its_line(project):
    teach_rename(project)
    app = broken_service(
        project,
        until_file("go") + "gauge.sample = lambda tank, scale: None\nlevel('a')\n",
        window=1,
    )
    project.up({"notify": {"command": "cat >> told"}}, app=app).wait_incident("healed")
    project.write("app/go", "")
    project.wait_incident("needs-human")
    project.mendd("undo", 1)
    project.wait_state("app", "needs-human")
    wait_for(lambda: "gauge.poll" in str(project.call("incident", id=2)["source"]))
    assert [each["state"] for each in project.incidents()] == ["needs-human"] * 2
    assert project.incidents()[1]["attempts"] == []
    assert project.read("told").count('"healed"') == 1


def test_down_restores_what_a_killed_mendd_left_and_status_warns_until_then(project):
    teach_rename(project)
    app = broken_service(project, window=600)
    before = source(project)
    wait_on_trial(project.up(app=app))
    daemon = project.call("ping")["pid"]
    os.kill(daemon, signal.SIGSTOP)
    project.kill_keeper()
    os.kill(daemon, signal.SIGKILL)
    for command in ("status", "doctor"):
        said = project.mendd(command, status=None)
        assert "app/main.py still holds an unproven patch" in said.stdout + said.stderr
    project.mendd("down")
    assert source(project) == before
    assert not list((project.root / "app").glob(".*"))
    assert outcomes(project.up().wait_incident("trial")) == ["trial"]


def test_a_message_that_keeps_changing_opens_only_a_few_incidents(project):
    words = "' '.join(random.sample(keyword.kwlist, 5))"
    project.write("main.py", f"import keyword, random\nraise RuntimeError({words})\n")
    project.up(app={"command": "python main.py", "heal": "off", "backoff_max": 0.1})
    wait_for(lambda: sum(each["count"] for each in project.incidents()) > 3 * MOST_ALIKE)
    assert len(project.incidents()) <= MOST_ALIKE


@pytest.mark.parametrize("meanwhile", ["locked", "more replicas"])
def test_an_environment_incident_closes_on_recovery_whatever_happened_meanwhile(project, meanwhile):
    project.write("main.py", "import time\nopen('settings.ini')\n" + STAYS_UP)
    app = {"command": "python main.py", "window": 0.5, "backoff_max": 0.1}
    project.up(app=app).wait_incident("needs-human")
    if meanwhile == "locked":
        with closing(sqlite3.connect(project.home.database)) as other:
            other.execute("BEGIN IMMEDIATE")
            project.write("settings.ini", "")
            wait_for(lambda: (project.service("app")["uptime"] or 0) > 1)
    else:
        project.write("settings.ini", "")
        project.configure(app=app | {"replicas": 2})
        project.call("reload")
    assert project.wait_incident("closed")["resolution"] == "recovered"


def test_a_server_that_was_ready_is_not_given_up_on(project):
    project.write("main.py", "import time\nprint('listening')\ntime.sleep(0.1)\n{}['route']\n")
    project.up(
        app={"command": "python main.py", "ready": {"log": "listening"}, "restart": "always"}
    )
    wait_for(lambda: project.service("app")["restarts"] > 3)
    assert project.feed("parked") == []
