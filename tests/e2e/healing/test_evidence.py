"""A service that seldom crashes outlives its window whatever the patch does."""

import pytest

from support.healing import (
    CRASHES_LATER,
    GAUGE,
    broken_service,
    learned,
    outcomes,
    source,
    teach_rename,
    until_file,
    wait_outcome,
)
from support.project import wait_for

WINDOW = 0.5
SELDOM = """
    import os
    import time

    import gauge


    def level(tank):
        return gauge.poll(tank)


    if __name__ == "__main__":
        print("waiting")
        while True:
            if os.path.exists("request"):
                os.remove("request")
                print("level", level("north"))
            time.sleep(0.01)
"""
PROVOKE = "python -c 'import main; main.level(\"x\")'"


@pytest.fixture
def crash_seldom(project):
    def crash(**settings):
        project.write("gauge.py", GAUGE)
        project.write("main.py", SELDOM)
        project.up(
            app={"command": "python main.py", "heal": "auto", "window": WINDOW, "record": False}
            | settings
        )
        wait_for(lambda: (project.service("app")["uptime"] or 0) > WINDOW)
        project.write("request", "")

    return crash


def test_a_fix_without_evidence_is_kept_but_not_learned_until_confirmed(project, crash_seldom):
    teach_rename(project)
    crash_seldom(test="true")
    assert project.wait_incident("healed")["proven"] is False
    assert "gauge.sample" in project.read("main.py")
    assert learned(project) == []
    assert "unproven" in project.mendd("incidents").stdout
    project.mendd("confirm", 1, env=project.env | {"SUDO_USER": "ada"})
    assert project.incidents()[0]["proven"] is True
    assert [each["evidence"] for each in learned(project)] == ["ada confirmed it"]


@pytest.mark.parametrize("key", ["test", "exercise"])
def test_a_command_that_failed_before_and_passes_after_is_evidence(project, crash_seldom, key):
    teach_rename(project)
    crash_seldom(**{key: PROVOKE})
    incident = project.wait_incident("healed")
    assert incident["proven"] is True
    assert f"`{key}` failed before" in incident["evidence"]


def test_an_exercise_that_still_fails_rolls_the_fix_back(project, crash_seldom):
    teach_rename(project)
    crash_seldom(exercise="exit 1")
    assert "`exercise` failed" in wait_outcome(project, "rolled-back")["attempts"][0]["reason"]
    assert "gauge.poll" in project.read("main.py")


def test_an_unrelated_edit_neither_closes_a_rare_crash_nor_teaches(project, crash_seldom):
    crash_seldom()
    project.wait_incident("needs-human")
    project.write("main.py", "# Reads the tanks.\n" + project.read("main.py"))
    wait_outcome(project, "failed")
    incident = project.wait_incident("needs-human")
    assert (incident["crash"]["line"], project.precedents()) == (9, [])
    teach_rename(project)
    assert outcomes(project.wait_incident("healed"))[-1] == "kept"


def test_a_job_that_has_since_succeeded_unpatched_proves_no_edit(project):
    project.write("job.py", "rows = open('rows').read().split()\nprint(10 / len(rows))\n")
    project.write("rows", "")
    project.up(job={"command": "python job.py", "restart": "never", "rerun_safe": True})
    project.wait_incident("needs-human")
    project.write("rows", "a b c")
    project.mendd("start", "job")
    project.write(
        "job.py", project.read("job.py").replace("10 / len(rows)", "round(10 / len(rows))")
    )
    wait_outcome(project, "kept")
    assert "unpatched" not in project.incidents()[0]["evidence"]


def test_an_unproven_fix_that_crashes_in_its_own_line_is_withdrawn(project, crash_seldom):
    teach_rename(project)
    crash_seldom()
    project.write("gauge.py", "def sample():\n    pass\n")
    project.wait_incident("healed")
    project.mendd("restart", "app")
    project.write("request", "")
    wait_outcome(project, "withdrawn")
    assert "gauge.poll" in project.read("main.py")
    assert (len(project.incidents()), learned(project)) == (1, [])


@pytest.mark.parametrize("ending", ["", CRASHES_LATER], ids=["succeeds", "fails"])
def test_a_job_that_outlasts_its_window_is_judged_by_its_end(project, ending):
    teach_rename(project)
    job = broken_service(project, until_file("go") + ending, restart="never", rerun_safe=True)
    assert project.up(job=job).wait_incident("healed")["proven"] is False
    assert learned(project) == []
    project.write("app/go", "")
    if ending:
        wait_outcome(project, "withdrawn")
        assert (b"gauge.poll" in source(project), learned(project)) == (True, [])
    else:
        assert wait_for(lambda: learned(project))
