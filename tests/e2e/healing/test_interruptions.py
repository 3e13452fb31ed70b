"""A trial is never left half done, and an interruption is no failure of its draft."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from support.healing import (
    CRASHES_LATER,
    broken_service,
    learned,
    outcomes,
    source,
    teach_rename,
    until_file,
    wait_on_trial,
    wait_outcome,
)
from support.project import alive, wait_for

WAITS = until_file("finish")


@pytest.fixture
def on_trial(project):
    """A job whose patched run lasts until the test lets it end."""

    def start(then=""):
        teach_rename(project)
        job = broken_service(project, WAITS + then, window=60)
        before = source(project)
        wait_on_trial(project.up(app=job))
        wait_for(lambda: "level 16" in project.log("app"))
        assert source(project) != before
        return before

    return start


def test_the_next_daemon_goes_on_with_the_same_run(project, on_trial):
    on_trial()
    pid = project.service("app")["pid"]
    project.kill_daemon()
    assert project.service("app")["pid"] == pid
    runs = project.lines("app/runs")
    project.write("app/finish", "")
    assert outcomes(project.wait_incident("healed")) == ["kept"]
    assert project.lines("app/runs") == runs


def test_a_crash_while_no_daemon_runs_still_fails_the_trial(project, on_trial):
    before = on_trial(CRASHES_LATER)
    daemon, pid = project.call("ping")["pid"], project.service("app")["pid"]
    os.kill(daemon, signal.SIGSTOP)
    project.write("app/finish", "")
    wait_for(lambda: not alive(pid))
    os.kill(daemon, signal.SIGKILL)
    wait_outcome(project, "rolled-back")
    assert (source(project), learned(project)) == (before, [])


def test_down_restores_and_the_next_up_tries_again(project, on_trial):
    before = on_trial()
    project.mendd("down")
    assert source(project) == before
    assert [(p["wins"], p["losses"]) for p in project.precedents()] == [(0, 0)]
    project.write("app/finish", "")
    assert outcomes(project.up().wait_incident("healed")) == ["kept"]


def test_after_a_power_cut_the_file_is_restored_before_anything_starts(project, on_trial):
    before = on_trial()
    daemon = project.call("ping")["pid"]
    os.kill(daemon, signal.SIGSTOP)
    project.kill_keeper()
    os.kill(daemon, signal.SIGKILL)
    assert source(project) != before
    project.up(copier={"command": "cp app/main.py seen"})
    project.wait_state("copier", "done")
    assert (project.root / "seen").read_bytes() == source(project) == before


def test_a_stop_is_no_verdict(project, on_trial):
    before = on_trial()
    project.mendd("stop", "app")
    wait_outcome(project, "interrupted")
    assert (source(project), learned(project)) == (before, [])
    assert project.service("app")["state"] == "stopped"
    project.write("app/finish", "")
    project.mendd("start", "app")
    assert outcomes(project.wait_incident("healed")) == ["kept"]


def test_a_stop_ends_a_running_test(project):
    teach_rename(project)
    app = broken_service(project, test="echo $$ > tester; exec sleep 600")
    before = source(project)
    project.up(app=app)
    tester = int(wait_for(lambda: project.read("app/tester")))
    project.mendd("stop", "app")
    wait_for(lambda: not alive(tester) and source(project) == before)


@pytest.mark.parametrize("then", ["", CRASHES_LATER], ids=["holds", "fails"])
def test_an_edit_made_during_a_trial_survives(project, on_trial, then):
    on_trial(then)
    edited = source(project) + b"# a person was here\n"
    project.write("app/main.py", edited)
    project.write("app/finish", "")
    wait_outcome(project, "superseded")
    project.call("start", names=["app"], wait=False)
    wait_outcome(project, "failed" if then else "kept")
    assert outcomes(project.incidents()[0])[0] == "superseded"
    project.mendd("down")
    assert source(project) == edited
    assert "healed" not in [each["origin"] for each in project.precedents()]


def test_an_approval_that_was_answered_survives_a_kill(project):
    teach_rename(project)
    project.up(app=broken_service(project, heal="ask")).wait_incident("proposed")
    daemon = project.call("ping")["pid"]
    project.call("approve", id=1, by="ada")
    os.kill(daemon, signal.SIGKILL)
    assert project.wait_incident("healed")["attempts"][0]["approved_by"] == "ada"


def test_a_locked_database_stops_no_restart_and_healing_resumes(project):
    teach_rename(project)
    app = broken_service(project, autostart=False, backoff_max=0.1)
    before = source(project)
    project.up(app=app)
    with closing(sqlite3.connect(project.home.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        project.call("start", names=["app"], wait=False)
        wait_for(lambda: len(project.lines("app/runs")) > 4)
        assert source(project) == before
    project.wait_incident("healed")


def test_a_corrupt_database_is_set_aside_and_supervising_goes_on(project):
    project.home.make_state()
    project.home.database.write_bytes(rubbish := b"not a database" * 1000)
    project.up(app={"command": "sleep 600"}).wait_state("app", "running")
    [aside] = project.home.state.glob("mendd.db.corrupt-*")
    assert aside.read_bytes() == rubbish
    assert aside.name in project.mendd("status").stdout
    assert project.precedents() == []


def test_damage_that_shows_only_later_is_set_aside_too(project):
    teach_rename(project)
    with closing(sqlite3.connect(project.home.database)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'blobs'"
        page, size = (database.execute(q).fetchone()[0] for q in (query, "PRAGMA page_size"))
    with project.home.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    project.up(app=broken_service(project), steady={"command": "sleep 600"})
    pid = project.wait_state("steady", "running")["pid"]
    wait_for(lambda: "corrupt" in " ".join(project.call("status")["daemon"]["problems"]))
    project.wait_incident("needs-human")
    assert project.service("steady")["pid"] == pid
    assert list(project.home.state.glob("mendd.db.corrupt-*"))


def test_a_newer_database_is_refused_and_left_as_it_is(project):
    project.configure(app={"command": "sleep 600"})
    project.home.make_state()
    with closing(sqlite3.connect(project.home.database)) as database:
        database.execute("PRAGMA user_version = 99")
    before = project.home.database.read_bytes()
    assert "newer mendd" in project.mendd("up", "--detach", status=1).stderr
    assert project.home.database.read_bytes() == before
