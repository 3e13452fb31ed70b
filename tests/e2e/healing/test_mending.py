"""The loop from a crash to a kept fix, or to a restored file."""

import codecs
import os
import signal
import subprocess

import pytest

from support.healing import (
    CRASHES_LATER,
    STAYS_UP,
    broken_service,
    code,
    learned,
    outcomes,
    source,
    teach_dials,
    teach_rename,
    until_file,
    wait_on_trial,
    wait_outcome,
)
from support.project import free_port, wait_for


def test_a_lesson_about_other_code_mends_an_invented_api_and_is_learned(project):
    teach_rename(project)
    [taught] = project.precedents()
    app = broken_service(project)
    before = source(project)
    project.up(app=app)

    project.wait_incident("healed")
    [incident] = project.json("incidents")
    [attempt] = incident["attempts"]
    assert source(project) == before.replace(b"gauge.poll", b"gauge.sample")
    assert (attempt["drafter"], attempt["outcome"]) == ("replay", "kept")
    assert attempt["precedents"] == [taught["id"]]
    assert "+    return gauge.sample(tank, scale=3) + 1" in attempt["diff"]
    assert incident["proven"] is True
    assert project.service("app")["state"] == "running"
    assert "level 16" in project.log("app")
    assert [path.read_bytes() for path in project.home.backups.rglob("main.py")] == [before]

    project.write("other/gauge.py", "")
    other = project.write("other/job.py", "import gauge\nprint(gauge.poll('x'))\n")
    log = project.write("next.log", subprocess.run(["python3", other], capture_output=True).stderr)
    recalled = project.json("explain", log, "--root", other.parent)["gate"]["precedents"]
    assert len(recalled) == 2
    assert next(p for p in project.precedents() if p["id"] == taught["id"])["wins"] == 1


def test_a_failed_trial_restores_the_exact_bytes_and_learns_nothing(project):
    teach_rename(project)
    app = broken_service(project, CRASHES_LATER)
    before = codecs.BOM_UTF8 + source(project).replace(b"\n", b"\r\n") + "# café \t".encode()
    path = project.write("app/main.py", before)
    path.chmod(0o751)
    project.up(app=app)

    project.wait_state("app", "needs-human")
    [incident] = project.incidents()
    assert (incident["state"], outcomes(incident)) == ("needs-human", ["rolled-back"])
    assert "the pump is dry" in incident["reason"]
    assert (path.read_bytes(), path.stat().st_mode & 0o7777) == (before, 0o751)
    assert [(p["wins"], p["losses"]) for p in project.precedents()] == [(0, 1)]
    assert not list(path.parent.glob(".*"))

    project.mendd("down")
    project.up().wait_state("app", "needs-human")
    assert outcomes(project.incidents()[0]) == ["rolled-back"], "a failed draft is not tried again"


def test_a_kept_fix_keeps_encoding_line_ends_and_mode(project):
    teach_rename(project)
    app = broken_service(project)
    before = (b"# coding: latin-1\n# caf\xe9\n" + source(project)).replace(b"\n", b"\r\n") + b"\n#"
    path = project.write("app/main.py", before)
    path.chmod(0o640)
    project.up(app=app).wait_incident("healed")
    assert path.read_bytes() == before.replace(b"gauge.poll", b"gauge.sample")
    assert path.stat().st_mode & 0o7777 == 0o640


def test_a_patch_of_the_same_size_is_not_hidden_by_cached_bytecode(project):
    teach_rename(project, "gauge.tample('x')", "tample", "sample")
    app = broken_service(project, command="python -c 'import main'")
    app["env"] = {"PYTHONDONTWRITEBYTECODE": ""}
    project.write("app/main.py", source(project).replace(b"poll", b"tample"))
    assert outcomes(project.up(app=app).wait_incident("healed", "needs-human")) == ["kept"]


def test_with_no_precedent_it_gives_up_and_teaching_wakes_it(project):
    app = broken_service(project, give_up_after=2)
    before = source(project)
    project.up(app=app).wait_state("app", "needs-human")
    [incident] = project.incidents()
    assert (incident["count"], incident["attempts"]) == (2, [])
    assert "recall was empty" in incident["reason"]
    assert len(project.lines("app/runs")) == 2
    assert source(project) == before
    assert not project.home.backups.exists()

    teach_dials(project)  # another fault, which opens nothing
    assert project.incidents()[0]["state"] == "needs-human"
    teach_rename(project)
    assert project.wait_incident("healed")["id"] == incident["id"]


def test_with_healing_off_it_is_retried_for_ever_and_never_patched(project):
    teach_rename(project)
    app = broken_service(project, heal="off", give_up_after=1, backoff_max=0.1)
    before = source(project)
    project.up(app=app)
    wait_for(lambda: len(project.lines("app/runs")) > 4)
    assert project.incidents()[0]["attempts"] == []
    assert source(project) == before


def test_an_environment_fault_is_retried_unpatched_and_closes_on_recovery(project):
    before = "def rate(d):\n    return d['eur']\n\n\nrate({})\n"
    project.teach(before, before.replace("d['eur']", "d.get('eur')"))
    project.write("main.py", "import time\nopen('settings.ini')\ntime.sleep(600)\n")
    app = {"command": "python main.py", "heal": "auto", "window": 1, "give_up_after": 1}
    project.up(app=app | {"backoff_max": 0.1})
    wait_for(lambda: project.service("app")["restarts"] > 2)
    assert "settings.ini" in project.incidents()[0]["reason"]
    project.write("settings.ini", "")
    incident = project.wait_incident("closed")
    assert (incident["resolution"], incident["attempts"]) == ("recovered", [])


def test_a_failing_test_rolls_back_before_anything_runs_the_patch(project):
    teach_rename(project)
    app = broken_service(project, test="echo 1 failed; exit 1")
    before = source(project)
    project.up(app=app).wait_state("app", "needs-human")
    assert "`test` failed (exit 1): 1 failed" in project.incidents()[0]["reason"]
    assert "level 16" not in project.log("app")
    assert source(project) == before


def test_a_test_that_hangs_holds_up_no_other_service_in_the_tree(project):
    teach_rename(project)
    app = broken_service(project, folder=".", test="touch testing; sleep 600")
    other = {"command": "sleep 600", "heal": "off"}
    job = {"command": "echo ran >> slots", "schedule": "* * * * * *"}
    project.up(app=app, other=other, job=job)
    wait_for((project.root / "testing").exists)
    pid, slots = project.wait_state("other", "running")["pid"], len(project.lines("slots"))
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: project.service("other")["pid"] not in (None, pid))
    wait_for(lambda: len(project.lines("slots")) > slots)
    assert outcomes(project.incidents("app")[0]) in (["queued"], ["trial"])


def test_a_patched_service_that_is_alive_but_unhealthy_has_failed(project):
    teach_rename(project)
    live = {"tcp": free_port(), "interval": 60, "failures": 1}
    app = broken_service(project, live=live)
    before = source(project)
    incident = wait_outcome(project.up(app=app), "rolled-back")
    assert "unhealthy" in incident["attempts"][0]["reason"]
    project.wait_state("app", "needs-human")
    assert (source(project), learned(project)) == (before, [])


def test_a_server_that_exits_quietly_when_patched_has_failed(project):
    teach_rename(project)
    project.up(app=broken_service(project, then="", restart="always"))
    assert "should have stayed up" in wait_outcome(project, "rolled-back")["attempts"][0]["reason"]


def test_a_job_is_not_run_again_for_a_trial(project):
    teach_rename(project)
    job = broken_service(project, then="", restart="never")
    before = source(project)
    project.up(job=job)
    wait_for(lambda: project.feed("waiting"))
    assert (len(project.lines("app/runs")), source(project)) == (1, before)
    project.kill_daemon()
    wait_for(lambda: len(project.feed("waiting")) == 2)
    project.mendd("start", "job")
    project.wait_incident("healed")
    assert len(project.lines("app/runs")) == 2


def test_a_scheduled_job_is_tried_at_its_next_slot(project):
    teach_rename(project)
    project.up(job=broken_service(project, then="", schedule="*/2 * * * * *"))
    assert project.wait_incident("healed")["proven"]
    assert "next run" in project.feed("waiting")[0]["text"]


def test_replicas_share_one_incident_and_follow_after_the_trial(project):
    teach_rename(project)
    project.up(app=broken_service(project, replicas=3, window=3))
    wait_on_trial(project)
    wait_for(lambda: "level 16" in "".join(project.log(f"app:{n}") for n in range(3)))
    assert sum("level 16" in project.log(f"app:{n}") for n in range(3)) == 1
    project.wait_incident("healed")
    wait_for(lambda: all("level 16" in project.log(f"app:{n}") for n in range(3)))
    assert [outcomes(each) for each in project.incidents()] == [["kept"]]


def test_two_services_in_one_file_need_one_patch_and_no_person_is_credited(project):
    teach_rename(project)
    app = broken_service(project)
    project.up(one=app, two=app)
    wait_for(lambda: [each["resolution"] for each in project.incidents()] == ["mended"] * 2)
    assert [each["origin"] for each in learned(project)] == ["healed"]
    assert len(project.feed("applied")) == 1
    assert {project.service(name)["state"] for name in ("one", "two")} == {"running"}


def test_its_own_patch_does_not_trigger_watch(project):
    teach_rename(project)
    project.up(app=broken_service(project, watch="*.py")).wait_incident("healed")
    assert project.feed("changed") == project.feed("interrupted") == []


def test_a_release_reached_through_a_link_is_mended_where_it_is(project):
    teach_rename(project)
    app = broken_service(project, folder="releases/7", cwd="current")
    (project.root / "current").symlink_to("releases/7")
    app["command"] = f"python {project.root}/current/main.py"
    project.up(app=app).wait_incident("healed")
    assert b"gauge.sample" in source(project, "releases/7")


def test_a_chain_of_crashes_is_mended_in_one_incident(project):
    teach_rename(project)
    teach_dials(project)
    app = broken_service(project, "import valve\n" + STAYS_UP)
    project.write("app/valve.py", "import dials\n\nprint('angle', dials.spin(725))\n")
    project.up(app=app).wait_incident("healed")
    [incident] = project.incidents()
    assert outcomes(incident) == ["extended", "kept"]
    assert incident["attempts"][-1]["files"] == ["main.py", "valve.py"]
    assert "angle 5" in project.log("app")
    assert len(learned(project)) == 2


def test_a_chain_is_restored_together_and_goes_on_when_taught(project):
    teach_rename(project)
    teach_dials(project)
    app = broken_service(project, "import valve\n\nprint(gauge.label('x'))\n" + STAYS_UP)
    valve = project.write("app/valve.py", "import dials\n\nprint('angle', dials.spin(725))\n")
    before = source(project), valve.read_bytes()
    project.up(app=app).wait_state("app", "needs-human")
    assert outcomes(project.incidents()[0]) == ["extended", "extended"]
    assert (source(project), valve.read_bytes(), learned(project)) == (*before, [])

    teach_rename(project, "gauge.label('a')", "label", "describe")
    assert outcomes(project.wait_incident("healed"))[-1] == "kept"
    assert len(project.incidents()) == 1


def test_a_chain_stops_after_five_steps(project):
    teach_dials(project)
    app = broken_service(project)
    project.write("app/main.py", "".join(f"import part{n}\n" for n in range(6)))
    for n in range(6):
        project.write(f"app/part{n}.py", f"import dials\ndials.spin({n})\n")
    project.up(app=app).wait_state("app", "needs-human")
    assert outcomes(project.incidents()[0]) == ["extended"] * 4 + ["rolled-back"]
    assert all("spin" in project.read(f"app/part{n}.py") for n in range(6))


def test_an_environment_fault_during_a_trial_is_no_verdict(project):
    teach_rename(project)
    app = broken_service(project, "open('settings.ini')\n" + STAYS_UP)
    before = source(project)
    project.up(app=app).wait_state("app", "needs-human")
    assert outcomes(project.incidents()[0]) == ["inconclusive"]
    assert (source(project), project.precedents()[0]["losses"]) == (before, 0)
    project.write("app/settings.ini", "")
    project.mendd("approve", 1)
    assert outcomes(project.wait_incident("healed")) == ["kept"]


def test_a_patch_that_crashes_a_neighbour_is_rolled_back(project):
    teach_rename(project)
    app = broken_service(project, window=60)
    project.write("app/tank.py", "import gauge\n\n\ndef level(t):\n    return gauge.poll(t)\n")
    project.write("app/main.py", "import time, tank\ntank.level('a')\n" + STAYS_UP)
    neighbour = {"command": "python -c 'import tank; tank.level(5)'", "cwd": "app"}
    wait_on_trial(project.up(app=app, neighbour=neighbour | {"autostart": False}))
    project.call("start", names=["neighbour"], wait=False)
    assert "crashed neighbour" in wait_outcome(project, "rolled-back")["attempts"][0]["reason"]
    assert "gauge.poll" in project.read("app/tank.py")


def test_a_fix_that_a_deployment_overwrote_is_made_again(project):
    teach_rename(project)
    app = broken_service(project)
    before = source(project)
    project.up(app=app).wait_incident("healed")
    project.write("app/main.py", before)
    project.call("restart", names=["app"], wait=False)
    wait_for(lambda: [each["state"] for each in project.incidents()] == ["healed"] * 2)
    assert len(learned(project)) == 1


def test_a_crash_that_returns_at_the_patch_withdraws_the_fix(project):
    lesson = "def part(xs):\n    return 9 / sum(xs)\n\n\npart([])\n"
    project.teach(
        lesson, lesson.replace("    return", "    if not xs:\n        return 0\n    return")
    )
    # Replay has no guess for a line that makes one call twice, so no second fix follows.
    before = code("""
        import os, time


        def share(weights):
            return sum(weights[:1]) / sum(weights)


        share([])
    """)
    before += until_file("zeros") + "share([0])\n"
    project.write("main.py", before)
    project.up(app={"command": "python main.py", "heal": "eager", "window": 1.5})
    project.wait_incident("healed")
    assert len(learned(project)) == 1
    project.write("zeros", "")
    wait_outcome(project, "withdrawn")
    project.wait_state("app", "needs-human")
    assert (project.read("main.py"), learned(project)) == (before, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_patched_file_keeps_its_owner(project):
    teach_rename(project)
    app = broken_service(project)
    os.chown(project.root / "app/main.py", 4242, 4243)
    project.up(app=app).wait_incident("healed")
    status = (project.root / "app/main.py").stat()
    assert (status.st_uid, status.st_gid) == (4242, 4243)
