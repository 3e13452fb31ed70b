"""The model's part in the loop. The answers here are scripted, not a model's."""

import shutil
import subprocess

import pytest

from support.healing import broken_service, learned, outcomes, source, teach_rename
from support.model_server import ModelServer, Reply, fenced
from support.project import wait_for

RIGHT = fenced("def level(tank):\n    return gauge.sample(tank, scale=3) + 1\n")
SWALLOWS = fenced(
    "def level(tank):\n    try:\n        return gauge.poll(tank, scale=3) + 1\n"
    "    except:\n        pass\n"
)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def model_only(server, *names, **settings):
    model = {"models": [f"openai/{name}" for name in names], "api_base": server.api_base}
    return {"heal": {"drafters": ["model"]}, "model": model | settings}


def test_an_empty_memory_calls_no_model_until_a_person_asks(project, server):
    server.script("m", "As in precedent 0123456789abcdef, which I recall well:\n" + RIGHT)
    app = broken_service(project)
    before = source(project)
    project.up(model_only(server, "m"), app=app).wait_state("app", "needs-human")
    assert server.requests == []

    assert "no precedent" in project.mendd("approve", 1, "--hint", "poll became sample").stdout
    [attempt] = project.wait_incident("proposed")["attempts"]
    [request] = server.requests
    assert "poll became sample" in request.prompt
    assert (attempt["precedents"], source(project)) == ([], before)
    story = project.mendd("incidents", 1).stdout
    assert "no precedent" in story
    assert "0123456789abcdef" not in story
    project.mendd("approve", 1)
    project.wait_incident("healed")
    assert [each["author"] for each in learned(project)] == ["model"]


def test_a_swallowed_fault_is_refused_and_fed_back_once(project, server):
    server.script("m", SWALLOWS, RIGHT)
    teach_rename(project)
    project.up(model_only(server, "m"), app=broken_service(project))
    incident = project.wait_incident("healed")
    assert outcomes(incident) == ["refused", "kept"]
    assert incident["attempts"][0]["reason"] in server.requests[1].prompt
    assert len(project.feed("applied")) == 1


def test_a_slow_model_delays_no_restart_and_the_daily_limit_holds(project, server):
    server.script("slow", Reply(status=500, delay=600))
    server.script("never-reached", RIGHT)
    teach_rename(project)
    tables = model_only(server, "slow", "never-reached", calls_per_day=1)
    project.up(tables, app=broken_service(project, backoff_max=0.1, give_up_after=1))
    wait_for(lambda: server.requests)
    runs = len(project.lines("app/runs"))
    wait_for(lambda: len(project.lines("app/runs")) > runs + 3)
    server.release()
    project.wait_state("app", "needs-human")
    assert [request.model for request in server.requests] == ["slow"]
    assert "openai/slow" in project.home.daemon_log.read_text()


def test_a_model_that_was_unavailable_is_asked_again_with_no_attempt_used(project, server):
    server.script("m", Reply(status=401), RIGHT)
    teach_rename(project)
    project.up(model_only(server, "m", attempts_per_incident=1), app=broken_service(project))
    assert "gave no draft" in project.wait_incident("needs-human")["reason"]
    project.mendd("reload")
    assert outcomes(project.wait_incident("healed")) == ["kept"]


def test_the_limit_on_attempts_holds(project, server):
    server.script("m", SWALLOWS, RIGHT)
    teach_rename(project)
    project.up(model_only(server, "m", attempts_per_incident=1), app=broken_service(project))
    project.wait_state("app", "needs-human")
    assert (outcomes(project.incidents()[0]), len(server.requests)) == (["refused"], 1)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_a_javascript_service_is_mended_through_the_model(project, server):
    lesson = project.write(".lesson/a.js", "const ids = new Set();\nids.push(7);\n")
    fixed = project.write(".lesson/b.js", "const ids = new Set();\nids.add(7);\n")
    log = project.write(".lesson/log", subprocess.run(["node", lesson], capture_output=True).stderr)
    project.configure()
    project.mendd("precedents", "add", "--crash", log, "--before", lesson, "--after", fixed)
    note = "function note(seen, user) {\n  seen.push(user);\n  return seen.size;\n}\n"
    project.write("job.js", note + "console.log('users', note(new Set(), 'ada'));\n")
    server.script("m", fenced(note.replace("push", "add"), "js"))
    tables = {"model": model_only(server, "m")["model"]}
    project.up(tables, job={"command": "node job.js", "heal": "eager"})
    assert project.wait_incident("healed", "needs-human")["proven"]
    assert "users 1" in project.log("job")
