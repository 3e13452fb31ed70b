import time

from support.project import wait_for
from support.supervising import IDLE, pid_of, said, until_file, wait_lines


def test_a_job_runs_once_a_slot_even_across_a_daemon_kill(project):
    far_off = f"0 0 1 {(time.localtime().tm_mon + 5) % 12 + 1} *"
    project.up(
        job={"command": "echo >> runs", "schedule": "* * * * * *"},
        yearly={"command": "echo > yearly", "schedule": far_off},
    )
    began = project.call("status")["daemon"]["started_at"]
    wait_lines(project, "runs")
    project.kill_daemon()
    project.call("start", names=["all"], wait=False)
    wait_lines(project, "runs", 3)
    project.call("stop", names=["job"])

    assert len(project.lines("runs")) <= int(time.time()) - int(began)
    assert project.lines("yearly") == []
    assert "next run" in project.service("yearly")["detail"]


def test_a_slot_is_skipped_while_the_last_run_goes_on(project):
    project.up(job={"command": "echo >> runs; sleep 600", "schedule": "* * * * * *"})

    wait_for(lambda: said(project, "skipped", "job"))

    assert len(project.lines("runs")) == 1


def test_giving_a_running_service_a_schedule_is_no_failure(project):
    project.up(app={"command": IDLE})
    pid_of(project, "app")

    project.configure(app={"command": IDLE, "schedule": "0 0 29 2 *"})
    project.call("reload")

    assert project.wait_state("app", "stopped", "needs-human")["state"] == "stopped"


def test_logs_cause_no_restart_and_ten_edits_cause_one(project):
    chatter = "while :; do echo x; echo x >> own.log; echo x >> logs/today; sleep 0.02; done"
    project.write("logs/today", "")
    rotating = {"log_file": "${MENDD_REPLICA}-output", "log_max_size": 10}
    project.up(app={"command": chatter, "watch": True, **rotating})
    first = pid_of(project, "app")
    wait_lines(project, "own.log", 30)
    assert pid_of(project, "app") == first

    for number in range(10):
        project.write(f"module{number}.py", "")
    second = pid_of(project, "app", other_than=first)
    wait_lines(project, "own.log", len(project.lines("own.log")) + 30)

    assert pid_of(project, "app") == second
    assert said(project, "changed", "app") == ["restarting: module0.py and 9 more changed"]


def test_a_release_link_is_followed_at_each_start_and_by_watch(project):
    for release in "12":
        project.write(f"releases/{release}/version", release + "\n")
    current = project.root / "current"
    current.symlink_to("releases/1")
    command = f"cat version >> {project.root}/ran; {until_file('never')}"
    project.up(app={"command": command, "cwd": "current", "watch": True})
    wait_lines(project, "ran")

    current.unlink()
    current.symlink_to("releases/2")
    project.call("restart", names=["app"], wait=False)
    wait_lines(project, "ran", 2)
    project.write("releases/2/version", "3\n")

    assert wait_lines(project, "ran", 3) == ["1", "2", "3"]
