import contextlib
import http.client
import os
import pty
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mendd.base.text import strip_escapes
from support.project import free_port, wait_for
from support.supervising import IDLE, pid_of


def test_scripts_can_tell_each_kind_of_failure_apart(project):
    project.configure(
        broken={"command": "echo no licence; exit 9", "autostart": False, "restart": "never"},
        absent={"command": ["./absent"], "autostart": False},
        paused={"command": IDLE},
    )
    assert "mendd up" in project.mendd("status", status=3).stderr
    project.up()

    broken = project.mendd("start", "broken", "absent", status=1).stderr
    assert "failed to start (exit 9)" in broken and "| no licence" in broken
    assert "absent: could not be started: ./absent: No such file" in broken
    assert "Did you mean 'paused'?" in project.mendd("stop", "pasued", status=2).stderr
    project.call("stop", names=["paused"])
    rows = project.json("status", "broken", "paused")["services"]
    assert [row["state"] for row in rows] == ["needs-human", "stopped"]


def test_the_status_table_fits_80_columns_and_gives_up_columns_when_narrower(project):
    project.up(
        webserver={"command": IDLE, "ready": {"tcp": free_port()}},
        worker={"command": "kill -SEGV $$", "restart": "never"},
    )
    project.wait_state("worker", "needs-human")
    wait_for(lambda: "refused" in project.service("webserver")["detail"])

    lines = project.mendd("status").stdout.splitlines()

    assert " ".join(lines[0].split()) == "NAME STATE PID UPTIME RESTARTS CPU MEM LAST EXIT"
    assert "SIGSEGV" in lines[2]
    assert lines[4].startswith("webserver: not ready yet: 127.0.0.1:")
    assert max(map(len, lines)) <= 80

    screen, terminal = pty.openpty()
    project.spawn("status", stdout=terminal, env=project.env | {"COLUMNS": "60"}).wait(60)
    narrow = strip_escapes(os.read(screen, 4096).decode()).splitlines()
    os.close(screen)
    os.close(terminal)
    assert "PID" not in narrow[0] and "needs-human" in narrow[2]
    assert max(map(len, narrow)) <= 60


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_no_color_is_set(project, no_color):
    project.up(app={"command": IDLE})
    screen, terminal = pty.openpty()
    project.spawn("status", stdout=terminal, env=project.env | {"NO_COLOR": no_color}).wait(60)
    printed = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"app" in printed and (b"\x1b[" in printed) != bool(no_color)


def scrape(port, path="/metrics"):
    server = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with contextlib.closing(server), contextlib.suppress(ConnectionError):
        server.request("GET", path)
        return server.getresponse().read().decode()
    return ""


def test_metrics_give_state_restarts_usage_and_incidents_despite_a_stalled_scraper(project):
    port = free_port()
    project.up(
        {"metrics": {"port": port}},
        app={"command": IDLE},
        bad={"command": "exit 1", "restart": "never"},
    )
    first = pid_of(project, "app")
    project.call("restart", names=["app"], wait=False)
    pid_of(project, "app", other_than=first)
    project.wait_incident("needs-human")
    wait_for(lambda: scrape(port))

    with socket.create_connection(("127.0.0.1", port)):
        families = text_string_to_metric_families(scrape(port))

    found = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert found["mendd_service_state", "app", "running"] == 1
    assert found["mendd_service_state", "bad", "running"] == 0
    assert found["mendd_service_restarts_total", "app"] == 1
    assert found["mendd_service_memory_bytes", "app"] > 0
    assert found["mendd_service_cpu_percent", "bad"] == 0
    assert found["mendd_incidents", "bad", "needs-human"] == 1
    assert scrape(port, "/other") == ""


def test_a_metrics_port_in_use_is_a_warning(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.up({"metrics": {"port": taken.getsockname()[1]}}, app={"command": IDLE})

        wait_for(lambda: "no metrics on" in str(project.call("status")["daemon"]["problems"]))
    assert pid_of(project, "app")


def test_groups_and_globs_name_services(project):
    project.up(
        {"defaults": {"command": IDLE, "autostart": False}},
        web={"groups": ["front"], "replicas": 2},
        wiki={"groups": ["front", "web"]},
        db={},
    )

    def meant(name):
        return " ".join(project.call("log-files", names=[name]))

    assert meant("front") == meant("w*") == meant("front:*") == "web:0 web:1 wiki"
    assert (meant("web"), meant("front:wiki"), meant("*:1")) == ("web:0 web:1", "wiki", "web:1")
    assert "Did you mean 'front'?" in project.mendd("start", "frnt", status=2).stderr


def test_an_open_input_never_ends_and_the_default_ends_at_once(project):
    project.up(waits={"command": "cat", "stdin": "open"}, ends={"command": "cat"})
    project.wait_state("ends", "done")
    pid = pid_of(project, "waits")

    project.kill_daemon()

    assert pid_of(project, "waits") == pid


def test_a_changed_env_file_is_pointed_out_until_it_is_reloaded(project):
    project.write("app.env", "REGION=south")
    project.up(api={"command": IDLE, "env_file": "app.env"}, other={"command": IDLE})
    project.write("app.env", "REGION=south # the same")
    assert not project.call("status")["needs_reload"]

    project.write("app.env", "REGION=north")
    project.kill_daemon()

    for command in (["restart", "--no-wait", "api"], ["status"], ["doctor"]):
        done = project.mendd(*command, status=None)
        assert "of api has changed since it was loaded. Run `mendd reload`" in str(done)
    project.call("reload")
    assert not project.call("status")["needs_reload"]
    project.write("app.env", "not a variable")
    assert "is invalid" in project.call("status")["needs_reload"]
