import json
import os
import signal

from support.project import alive, wait_for
from support.supervising import IDLE, keeper_of, pid_of, pids, python, wait_lines

DUMP_ENV = python("import json, os; print(json.dumps(dict(os.environ)))")


def test_reload_touches_only_what_changed(project):
    idle = {"command": IDLE}
    project.up(same=idle, edited=idle, removed=idle, tuned=idle, woken=idle | {"autostart": False})
    before = {name: pid_of(project, name) for name in ("same", "edited", "removed", "tuned")}
    assert project.mendd("reload").stdout == "No service changed.\n"
    assert pids(project) == before | {"woken": None}

    edited, tuned = idle | {"env": {"A": "1"}}, idle | {"stop_timeout": 5}
    project.configure(same=idle, edited=edited, added=idle, tuned=tuned, woken=idle)
    changes = project.mendd("reload").stdout

    assert changes == "added: added\nchanged: edited, tuned, woken\nremoved: removed\n"
    assert pid_of(project, "edited", other_than=before["edited"])
    assert pid_of(project, "added") and pid_of(project, "woken")
    wait_for(lambda: not alive(before["removed"]))
    assert [pid_of(project, name) for name in ("same", "tuned")] == [
        before["same"],
        before["tuned"],
    ]


def test_a_bad_file_changes_nothing_by_reload_or_sighup_and_a_good_one_is_taken_up(project):
    project.up(app={"command": IDLE})
    app = pid_of(project, "app")

    for bad in ("command = ", 'command = "x"\nrestart = "sometimes"'):
        project.write("config.toml", f"[services.app]\n{bad}\n")
        error = project.mendd("reload", status=2).stderr
        assert "config.toml" in error and f"line {bad.count(chr(10)) + 2}" in error
    keeper_of(project).send_signal(signal.SIGHUP)
    assert "not reloaded" in wait_for(lambda: project.feed("problem"))[0]["text"]

    project.configure(app={"command": IDLE}, new={"command": IDLE})
    keeper_of(project).send_signal(signal.SIGHUP)
    assert wait_for(lambda: pids(project).get("new"))
    assert pid_of(project, "app") == app


def test_environment_values_arrive_exactly_and_a_malformed_line_is_reported(project):
    odd = {"ODD": " a  \"b\" 'c', 100% #d e=f\n$g `h` \\ é ", "EMPTY": ""}
    project.write(".env", "export FILED=\"a, 'b' 5% #c d=e\\nf\" # note\n")
    project.up(app={"command": DUMP_ENV, "env": odd, "env_file": ".env"})
    project.wait_state("app", "done")

    expected = odd | {"FILED": "a, 'b' 5% #c d=e\nf"}
    assert expected.items() <= json.loads(project.log("app")).items()
    project.write(".env", "GOOD=1\nnot a setting\n")
    assert ".env, line 2" in project.mendd("reload", status=2).stderr


def test_a_password_stays_out_of_status_and_crash_reports(project):
    password = "correct-horse-battery"
    project.write(
        "app.py", "import os\nraise ValueError('refused: ' + os.environ['DB_PASSWORD'])\n"
    )
    project.up(app={"command": "python -S app.py", "env": {"DB_PASSWORD": password}})
    incident = project.wait_incident("needs-human")

    shown = [
        project.mendd("status").stdout,
        project.mendd("incidents", incident["id"]).stdout,
        *(json.dumps(project.call(op)) for op in ("status", "incidents", "feed")),
        json.dumps(project.call("incident", id=incident["id"])),
        project.home.daemon_log.read_text(),
    ]
    assert "refused" in shown[1]
    assert [text for text in shown if password in text] == []
    assert project.home.state.stat().st_mode & 0o077 == 0


def test_umask_sets_the_mode_of_new_files(project):
    project.up(app={"command": "echo > made", "umask": "027"})

    wait_lines(project, "made")
    assert os.stat(project.root / "made").st_mode & 0o777 == 0o640
