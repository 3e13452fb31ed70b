import os
import pty
import signal
import subprocess

import psutil
import pytest

from mendd.base.text import strip_escapes
from support.project import alive, wait_for
from support.supervising import (
    keeper_of,
    needs_linux,
    pid_of,
    python,
    unshared,
    until_file,
    wait_lines,
)

AS_PID_1 = ("--pid", "--fork", "--mount-proc", "--kill-child")


@needs_linux
def test_as_pid_1_it_reaps_orphans_and_stops_in_order_on_sigterm(project):
    orphans = "for n in $(seq 50); do (sleep 0.01 &); done; echo $PPID > parent"
    project.configure(
        app={"command": f"trap 'echo > bye; exit' TERM; {orphans}; {until_file('never')}"}
    )
    container = project.spawn("up", prefix=unshared(*AS_PID_1))

    assert wait_lines(project, "parent") == ["1"]
    (init,) = psutil.Process(container.pid).children()
    wait_for(lambda: len(init.children()) == 2, "only the daemon and the service to be left")
    init.terminate()

    assert container.wait(40) == 0
    assert project.lines("bye") == [""]


@needs_linux
def test_a_pid_that_now_belongs_to_a_stranger_is_neither_signalled_nor_adopted(project):
    """In a pid namespace of its own, where the next pid can be chosen."""
    project.configure(app={"command": "echo $$ >> pids; exec sleep 600"})
    script = """
        "$1" up > /dev/null 2>&1 & keeper=$!
        until [ -s pids ]; do sleep 0.02; done
        old=$(cat pids)
        kill -9 $keeper $old; wait $keeper
        while kill -0 $old; do sleep 0.02; done
        for try in $(seq 50); do
            echo $((old - 1)) > /proc/sys/kernel/ns_last_pid || exit 77
            setsid sleep 600 & [ $! = $old ] && break
        done
        [ $! = $old ] || exit 77
        "$1" up --detach && "$1" start app && "$1" down && grep -q sleeping /proc/$old/status
    """
    status = project.spawn(prefix=[*unshared(*AS_PID_1), "sh", "-c", script, "sh"]).wait(60)

    if status == 77:
        pytest.skip("this machine does not let a test choose the next pid")
    assert status == 0
    assert len(set(project.lines("pids"))) == 2


def test_a_failed_essential_service_ends_everything_with_its_code(project):
    project.configure(
        main={"command": "until [ -s other ]; do sleep 0.02; done; exit 7", "essential": True},
        other={"command": "echo $$ > other; exec sleep 600"},
    )

    project.mendd("up", status=7)

    assert not alive(int(project.read("other")))


def test_a_stalled_reader_stalls_nothing_and_is_told_what_it_missed(project):
    flood = "import os\nfor _ in range(24): os.write(1, (b'x' * 1023 + b'\\n') * 1024)"
    project.configure(app={"command": python(flood)})
    mendd = project.spawn("up", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    project.wait_state("app", "done")
    assert (project.home.logs / "app.log").stat().st_size == 24 << 20
    assert keeper_of(project).memory_info().rss < 60 << 20
    mendd.terminate()

    *lines, last = mendd.communicate(timeout=40)[0].splitlines()
    assert set(lines) == {b"app | " + b"x" * 1023}
    assert last.endswith(b"the reader is too slow")
    assert len(lines) * 1024 + int(last.split()[1]) == 24 << 20


def test_the_lines_of_two_floods_are_shown_whole_and_in_order(project):
    flood = "import sys\nfor n in range(50_000): print(sys.argv[1] * 90, n)"
    unbuffered = {"PYTHONUNBUFFERED": ""}  # so that its writes end in the middle of lines
    project.configure(**{n: {"command": python(flood, n), "env": unbuffered} for n in "ab"})
    mendd = project.spawn("up", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    lines = [mendd.stdout.readline().decode() for _ in range(100_000)]

    for name in "ab":
        expected = [f"{name} | {name * 90} {n}\n" for n in range(50_000)]
        assert [line for line in lines if line.startswith(name)] == expected


def test_on_a_terminal_output_is_lined_up_and_a_second_ctrl_c_kills(project):
    deaf = "trap '' TERM; printf 'hello\\033[2J\\n'; exec sleep 600"
    project.configure(stubborn={"command": deaf, "stop_timeout": 600})
    screen, terminal = pty.openpty()
    mendd = project.spawn("up", stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = ""
    while "hello" not in shown or "started" not in shown:
        shown += os.read(screen, 4096).decode()
    pid = pid_of(project, "stubborn")

    mendd.send_signal(signal.SIGINT)
    project.wait_state("stubborn", "stopping")
    mendd.send_signal(signal.SIGINT)

    assert mendd.wait(40) == 130
    os.close(screen)
    assert not alive(pid)
    assert "\x1b[2J" not in shown
    assert "stubborn | hello" in strip_escapes(shown)
    assert "mendd    | " in strip_escapes(shown)


def test_run_supervises_one_command_and_ends_with_its_status(project):
    project.env["XDG_STATE_HOME"] = str(project.root / "state")

    retried = project.mendd("run", "--", "echo >> runs; [ $(wc -l < runs) -ge 3 ]")
    once = project.mendd(
        *("run", "--restart", "never", "--", "sh", "-c", 'echo "$0"; exit 5', "${not} expanded"),
        status=5,
    )

    assert len(project.lines("runs")) == 3
    assert "mendd -c " in retried.stderr
    assert once.stdout == "sh | ${not} expanded\n"
    assert not project.home.state.exists()
