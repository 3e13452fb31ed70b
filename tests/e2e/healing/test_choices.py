"""mendd repairs; people choose. And what a person's edit may teach."""

import subprocess

import pytest

from support.healing import learned, outcomes, teach_empty_average
from support.project import wait_for

LOAD = "def load(rows):\n    return 100 / len(rows)\n"
JOB = LOAD + "\n\nif __name__ == '__main__':\n    print(load(open('rows').read().split()))\n"
GUARDED = JOB.replace("    return 100", "    if not rows:\n        return 0\n    return 100")


def job(project, **settings):
    project.write("app/job.py", JOB)
    project.write("app/rows", "")
    return {"command": "python job.py", "cwd": "app", "heal": "auto"} | settings


@pytest.mark.parametrize(
    ("argument", "state"), [("[1]", "proposed"), ("None", "proposed"), ("[]", "healed")]
)
def test_only_a_test_that_fails_with_this_fault_vouches_for_a_choice(project, argument, state):
    teach_empty_average(project)
    app = job(project, test=f"python -c 'import job; job.load({argument})'")
    incident = project.up(job=app).wait_incident("proposed", "healed")
    assert (incident["state"], incident["attempts"][0]["choice"]) == (state, True)
    assert "0" in incident["decides"]
    assert (project.read("app/job.py") == JOB) == (state == "proposed")
    assert [each["meaning"] for each in learned(project)] == ["choice"] * (state == "healed")


def test_an_eager_nightly_job_is_mended_and_the_next_crash_recalls_two(project):
    teach_empty_average(project)
    nightly = job(project, heal="eager", schedule="*/2 * * * * *")
    project.write("other/job.py", "print(7 / len([]))\n")
    other = {"command": "python job.py", "cwd": "other", "autostart": False}
    assert project.up(job=nightly, other=other).wait_incident("healed")["proven"]
    project.call("start", names=["other"], wait=False)
    gate = project.wait_incident("proposed", "needs-human", service="other")["gate"]
    assert len(gate["precedents"]) == 2


def test_a_standing_approval_holds_until_it_is_taken_back(project):
    teach_empty_average(project)
    project.up(job=job(project)).wait_incident("proposed")
    project.mendd("approve", 1, "--always")
    project.wait_incident("healed")
    [approval] = project.json("approvals")

    def redeploy(incidents):
        project.write("app/job.py", f"# release {incidents}\n{JOB}")
        project.call("start", names=["job"], wait=False)
        wait_for(lambda: len(project.incidents()) == incidents)
        return wait_for(lambda: {project.incidents()[-1]["state"]} & {"healed", "proposed"})

    assert redeploy(2) == {"healed"}
    project.mendd("approvals", "revoke", approval["id"])
    assert redeploy(3) == {"proposed"}


def fix_by_hand(project, edited, *, rows="", before=lambda: None):
    app = job(project, record=False)  # so that no rehearsal judges the edit
    before()
    project.up(job=app).wait_state("job", "needs-human")
    if rows:
        project.write("app/rows", rows)
    project.write("app/job.py", edited)
    return project.wait_incident("closed")


def test_a_persons_guard_is_learned_as_a_choice_after_start_upon_start(project):
    assert "starts in a row" in fix_by_hand(project, GUARDED)["evidence"]
    assert [each["meaning"] for each in learned(project)] == ["choice"]


def test_an_edit_made_while_the_data_was_corrected_teaches_nothing(project):
    edited = JOB.replace("return 100 / len(rows)", "count = len(rows)\n    return 100 / count")
    assert not fix_by_hand(project, edited, rows="a b")["proven"]
    assert learned(project) == []


def test_an_edit_that_the_checks_would_refuse_teaches_nothing_even_if_confirmed(project):
    incident = fix_by_hand(project, JOB.replace("return 100", "pass  # return 100"))
    assert "the checks would refuse it" in incident["reason"]
    assert "nothing to learn" in project.mendd("confirm", 1, status=1).stderr
    assert learned(project) == []


def test_a_return_to_earlier_code_teaches_nothing(project):
    def commit_the_bug():
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run([*git, "init", "-q"], cwd=project.root, check=True)
        for text in (GUARDED, JOB):
            project.write("app/job.py", text)
            for command in (["add", "app"], ["commit", "-qm", "deploy"]):
                subprocess.run([*git, *command], cwd=project.root, check=True)

    incident = fix_by_hand(project, GUARDED + "# since then\n", before=commit_the_bug)
    assert "goes back to earlier code" in incident["reason"]
    assert (outcomes(incident), learned(project)) == (["kept"], [])
