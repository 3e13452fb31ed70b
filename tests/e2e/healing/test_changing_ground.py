"""Memory, the configuration, the code and other services all change while a fix waits."""

import pytest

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


@pytest.fixture
def waiting_job(project):
    teach_rename(project)
    job = broken_service(project, then="", folder="one", cwd="current", restart="never")
    (project.root / "current").symlink_to("one")
    project.up(job=job)
    wait_for(lambda: project.feed("waiting"))
    return job


def test_a_fix_is_dropped_when_its_precedent_is_retracted(project, waiting_job):
    project.mendd("precedents", "retract", project.precedents()[0]["id"], "--why", "wrong")
    project.mendd("start", "job", status=1)
    assert outcomes(project.wait_incident("needs-human")) == ["stale"]
    assert project.feed("applied") == project.precedents() == []


def test_a_fix_needs_approval_once_heal_becomes_ask(project, waiting_job):
    project.configure(job=waiting_job | {"heal": "ask"})
    project.mendd("reload")
    project.mendd("start", "job", status=1)
    assert outcomes(project.wait_incident("proposed")) == ["proposed"]
    assert project.feed("applied") == []


def test_a_new_release_does_not_prove_the_fix_for_an_old_one(project, waiting_job):
    project.write("two/main.py", "print('fine')\n")
    (project.root / "current").unlink()
    (project.root / "current").symlink_to("two")
    project.mendd("start", "job")
    assert project.wait_incident("closed")["resolution"] == "person"
    assert project.feed("applied") == learned(project) == []


def test_a_person_who_reverts_a_patch_on_trial_is_not_overruled(project):
    teach_rename(project)
    app = broken_service(project, window=600)
    before = source(project)
    wait_on_trial(project.up(app=app))
    wait_for(lambda: "level 16" in project.log("app"))
    project.write("app/main.py", before)
    assert outcomes(project.wait_incident("proposed")) == ["superseded", "proposed"]
    assert source(project) == before


def test_a_fix_waits_for_the_fix_of_what_its_service_depends_on(project):
    teach_rename(project)
    api = broken_service(project, heal="ask", depends_on=["db"])
    db = api | {"command": "python db.py", "depends_on": []}
    project.write(
        "app/db.py",
        "import os, time, gauge\n" + until_file("fail") + "gauge.poll('d')\n" + STAYS_UP,
    )
    project.up(api=api, db=db).wait_incident("proposed", service="api")
    project.write("app/fail", "")
    project.wait_state("db", "needs-human")
    for id in (1, 2):
        project.call("approve", id=id)
    wait_for(lambda: [each["state"] for each in project.incidents()] == ["healed"] * 2)


def test_a_rollback_does_not_restart_a_job_beside_it(project):
    teach_rename(project)
    app = broken_service(project, until_file("go") + CRASHES_LATER, window=600)
    mail = {"command": "sleep 600", "cwd": "app", "job": True, "autostart": False}
    wait_on_trial(project.up(app=app, mail=mail))
    project.call("start", names=["mail"], wait=False)
    pid = project.wait_state("mail", "running")["pid"]
    project.write("app/go", "")
    project.wait_state("app", "needs-human")
    assert project.service("mail")["pid"] == pid


def test_another_trial_in_the_tree_holds_up_no_job_and_hides_no_edit(project):
    teach_rename(project)
    app = broken_service(project, window=600, autostart=False)
    for name in ("job", "asks"):
        project.write(f"app/{name}.py", f"import gauge\nprint({name!r}, gauge.poll('x'))\n")
    job = {"command": "python job.py", "cwd": "app", "heal": "auto", "restart": "never"}
    project.up(app=app, job=job, asks={"command": "python asks.py", "cwd": "app"})
    proposal = project.wait_incident("proposed")
    wait_for(lambda: project.feed("waiting"))
    project.mendd("stop", "asks")  # Or a change in the tree would wake it, and bring a new draft.
    project.call("start", names=["app"], wait=False)
    wait_on_trial(project, "app")

    project.mendd("start", "job", status=1)
    assert project.incidents("job")[0]["count"] == 2
    project.write("app/asks.py", "# edited\n" + project.read("app/asks.py"))
    assert "has changed" in project.mendd("approve", proposal["id"], status=1).stderr


def test_a_command_that_touches_its_own_script_is_still_mended(project):
    teach_rename(project)
    app = broken_service(project, command="sleep 0.1; chmod +x main.py; python main.py")
    project.up(app=app).wait_incident("healed")


def test_turning_healing_off_wakes_a_service_that_was_given_up_on(project):
    app = broken_service(project, give_up_after=1)
    project.up(app=app).wait_state("app", "needs-human")
    project.configure(app=app | {"heal": "off"})
    project.mendd("reload")
    wait_for(lambda: len(project.lines("app/runs")) > 2)


def test_an_edit_wakes_a_dismissed_service_and_a_new_crash_is_a_new_incident(project):
    project.up(app=broken_service(project)).wait_state("app", "needs-human")
    project.mendd("dismiss", 1)
    project.write("app/main.py", b"# a new version\n" + source(project))
    assert project.wait_incident("needs-human")["id"] == 2


def test_an_edit_that_met_an_environment_fault_is_judged_again(project):
    app = broken_service(project, "open('settings.ini')\n" + STAYS_UP, backoff_max=0.2)
    project.up(app=app).wait_state("app", "needs-human")
    project.write("app/main.py", source(project).replace(b"gauge.poll", b"gauge.sample"))
    wait_outcome(project, "failed")
    project.write("app/settings.ini", "")
    wait_for(lambda: project.incidents()[0]["resolution"] == "person")


def test_a_persons_except_pass_closes_the_incident_and_teaches_nothing(project):
    project.write("job.py", "print(1 / 0)\n")
    project.up(job={"command": "python job.py"}).wait_state("job", "needs-human")
    project.write("job.py", "try:\n    print(1 / 0)\nexcept Exception:\n    pass\n")
    project.wait_incident("closed")
    assert project.precedents() == []


def test_what_a_failing_test_prints_is_redacted(project):
    teach_rename(project)
    secret = {"DB_PASSWORD": "tr0ub4dor-x9"}
    project.up(app=broken_service(project, env=secret, test="echo using $DB_PASSWORD; exit 1"))
    assert "using __REDACTED__" in wait_outcome(project, "rolled-back")["attempts"][0]["reason"]
