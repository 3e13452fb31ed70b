import os
import signal

from support.project import wait_for
from support.supervising import IDLE, pid_of, pids, python, said, until_file, wait_lines


def test_a_service_recovers_unaided_when_its_database_returns(project):
    connect = "import socket, time; socket.socket(socket.AF_UNIX).connect('db'); time.sleep(600)"
    database = "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('db'); s.listen()"
    project.up(
        app={"command": python(connect), "backoff_min": 0.01, "backoff_max": 0.02},
        db={"command": python(database + "; time.sleep(600)"), "autostart": False},
    )
    # More failures than a minute holds at the default delays.
    wait_for(lambda: project.service("app")["restarts"] > 15)

    project.call("start", names=["db"], wait=False)

    wait_for(lambda: (project.service("app")["uptime"] or 0) > 0.5)


def test_delays_grow_to_a_cap_and_a_stable_run_resets_them(project):
    app = {"command": "[ -e well ] && exec sleep 600; exit 1", "window": 1}
    project.up(app=app | {"backoff_min": 0.02, "backoff_max": 0.16})
    # Without the cap, the twelfth start would come after 40 s.
    wait_for(lambda: len(project.feed("started")) >= 12, timeout=20)
    starts = [entry["at"] for entry in project.feed("started")]
    assert starts[11] - starts[5] > 6 * 0.08

    project.write("well", "")
    wait_for(lambda: (project.service("app")["uptime"] or 0) > 1)
    project.configure(app=app | {"backoff_min": 300, "backoff_max": 300})
    project.call("reload")
    os.kill(old := pid_of(project, "app"), signal.SIGKILL)

    assert pid_of(project, "app", other_than=old)


def test_the_retry_limit_counts_instant_crashes_and_those_after_readiness(project):
    project.write(
        "bug.py", "import sys, time\nprint('up')\ntime.sleep(float(sys.argv[1]))\n1 / 0\n"
    )
    project.up(
        {"defaults": {"backoff_min": 0.01, "give_up_after": 3}},
        instant={"command": "python -S bug.py 0"},
        late={"command": "python -S bug.py 0.1", "ready": {"log": "up"}},
    )

    for name in ("instant", "late"):
        assert project.wait_state(name, "needs-human")["restarts"] == 2


def test_the_retry_limit_holds_while_the_crash_is_being_rehearsed(project):
    project.write("bug.py", "import time\ntime.sleep(0.3)\n1 / 0\n")
    project.up(app={"command": "python bug.py", "backoff_min": 0.01, "give_up_after": 1})

    assert project.wait_state("app", "needs-human")["restarts"] == 0


def test_a_parked_service_keeps_its_next_try_across_a_new_daemon(project):
    project.write("bug.py", "1 / 0\n")
    project.up(app={"command": "python -S bug.py", "backoff_min": 0.01})
    project.wait_state("app", "needs-human")

    project.kill_daemon()
    assert project.service("app")["detail"] == "it is tried again every minute"
    project.write("bug.py", "import time; time.sleep(600)\n")
    project.call("start", names=["app"], wait=False)

    assert pid_of(project, "app")


def test_an_app_waits_for_a_ready_database_and_a_successful_migration(project):
    project.up(
        app={"command": "echo app >> order; exec sleep 600", "depends_on": ["db", "migrate"]},
        migrate={
            "command": f"{until_file('migrated')}; echo migrate >> order",
            "restart": "never",
            "depends_on": ["db"],
        },
        db={"command": IDLE, "ready": {"command": "test -e open", "interval": 0.05}},
    )
    assert project.service("migrate")["detail"] == "waiting for db"
    project.write("open", "")
    pid_of(project, "migrate")
    assert project.service("app")["detail"] == "waiting for migrate"

    project.write("migrated", "")
    assert wait_lines(project, "order", 2) == ["migrate", "app"]

    project.call("stop", names=["app"])
    project.call("start", names=["app", "migrate"], wait=False)
    assert wait_lines(project, "order", 4) == ["migrate", "app"] * 2


def test_a_cycle_is_refused_by_name(project):
    project.configure(
        a={"command": IDLE, "depends_on": ["b"]}, b={"command": IDLE, "depends_on": ["a"]}
    )

    assert "a -> b -> a" in project.mendd("up", "--detach", status=2).stderr


def test_start_does_not_wait_for_a_dependency_that_has_failed(project):
    project.up(
        {"defaults": {"autostart": False, "start_timeout": 600}},
        app={"command": IDLE, "depends_on": ["migrate"]},
        migrate={"command": "exit 4", "restart": "never"},
    )

    assert "waits for migrate, which has failed" in project.mendd("start", "app", status=1).stderr
    assert project.service("migrate")["state"] == "needs-human"


def test_an_app_has_exited_before_its_database_is_signalled(project):
    def noting(name, linger):
        trap = f"trap 'sleep {linger}; echo {name} >> ended; exit' TERM"
        return f"{trap}; echo >> began; {until_file('never')}"

    project.up(
        db={"command": noting("db", 0)}, app={"command": noting("app", 0.2), "depends_on": ["db"]}
    )
    wait_lines(project, "began", 2)
    project.call("restart", names=["all"], wait=False)
    wait_lines(project, "began", 4)
    project.mendd("down")

    assert project.lines("ended") == ["app", "db"] * 2


def test_replicas_have_their_own_numbers_and_are_addressed_alone_or_together(project):
    project.up(
        web={
            "command": "echo $PORT; sleep 600",
            "replicas": 3,
            "env": {"PORT": "800${MENDD_REPLICA}"},
        }
    )
    before = [pid_of(project, f"web:{n}") for n in range(3)]
    wait_for(lambda: [project.log(f"web:{n}") for n in range(3)] == ["8000\n", "8001\n", "8002\n"])

    project.call("stop", names=["web:1"])
    assert list(pids(project).values()) == [before[0], None, before[2]]
    project.call("stop", names=["web"])
    assert not any(pids(project).values())


def test_scaling_up_does_not_overlap_the_first_replica_with_itself(project):
    command = (
        "trap 'sleep 0.2; echo end >> run$MENDD_REPLICA; exit' TERM; "
        f"echo begin >> run$MENDD_REPLICA; {until_file('never')}"
    )
    project.up(web={"command": command})
    wait_lines(project, "run0")

    project.configure(web={"command": command, "replicas": 2})
    project.call("reload")

    assert wait_lines(project, "run0", 3) == ["begin", "end", "begin"]
    assert said(project, "crashed", "web:0") == []
