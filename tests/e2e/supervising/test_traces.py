"""Stack traces in the output of real services, as the daemon hands them to the healer."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import support
from mendd.crash.read import read_crash
from support.project import wait_for
from support.supervising import pid_of, python, wait_log

PRELUDE = """
import os, time, traceback
def fail(name):
    try:
        {}[name]
    except KeyError:
        traceback.print_exc()
def until(file):
    while not os.path.exists(file):
        time.sleep(0.01)
"""


@pytest.fixture
def project(project):
    hook = Path(support.__path__[0]) / "tracing"
    project.env |= {"PYTHONPATH": str(hook), "TRACES": str(project.root / "traces")}
    return project


def service(code, **keys):
    return {"command": python(PRELUDE + code), "heal": "off", **keys}


def found(project, unit):
    return [each for each in map(json.loads, project.lines("traces")) if each.get("unit") == unit]


def count(project, unit):
    return sum(each["times"] for each in found(project, unit))


def drain(project):
    before = project.lines("traces")
    os.kill(project.call("ping")["pid"], signal.SIGUSR1)
    wait_for(lambda: "drained" in "".join(project.lines("traces")[len(before) :]), "the drain")


def test_traces_are_found_wherever_the_log_goes(project):
    code = "for n in range(40): fail(n)\nprint('done')\ntime.sleep(600)"
    ways = {
        "rotated": {"log_max_size": 1024, "log_backups": 0},
        "stamped": {"log_timestamps": True},
        "nowhere": {"log_file": "/dev/null"},
        "elsewhere": {"log_file": "my.log"},
    }
    services = {name: service(code, **keys) for name, keys in ways.items()}
    project.configure(**services, off=service(code, survived="off"))
    project.spawn("up", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: all(count(project, name) >= 40 for name in ways), "every trace")
    wait_log(project, "off", "done")
    drain(project)
    assert [count(project, name) for name in [*ways, "off"]] == [40] * len(ways) + [0]
    assert read_crash(found(project, "stamped")[0]["text"].encode(), root=Path()).type == "KeyError"


def test_a_new_daemon_neither_repeats_nor_loses_a_trace(project):
    code = """
fail('first')
print('Traceback (most recent call last):\\n  File "a.py", line 1, in f')
until('go')
print('ValueError: second\\nprinted')
time.sleep(600)
"""
    project.up(app=service(code))
    wait_for(lambda: found(project, "app"), "the first")
    project.kill_daemon()
    project.write("go", "")
    wait_log(project, "app", "printed")
    drain(project)
    assert count(project, "app") == 2
    project.kill_daemon()
    drain(project)
    errors = [each["text"].splitlines()[-1] for each in found(project, "app")]
    assert errors == ["KeyError: 'first'", "ValueError: second"]


def test_a_job_s_traces_come_before_its_exit_and_a_crash_is_not_among_them(project):
    project.up(
        job=service("fail(1); fail(2)", restart="never"),
        dies=service("fail(1); 1 / 0", restart="never"),
    )
    project.wait_state("job", "done")
    wait_for(lambda: [each for each in project.feed("crashed") if each["service"] == "dies"])
    assert [(each["times"], each["alive"]) for each in found(project, "job")] == [(2, True)]
    assert [each["text"].splitlines()[-1] for each in found(project, "dies")] == ["KeyError: 1"]


def test_a_reload_turns_watching_on_without_a_restart(project):
    code = "fail('unwatched')\nuntil('go')\nfail('watched')\ntime.sleep(600)"
    pid = pid_of(project.up(app=service(code, survived="off")), "app")
    wait_log(project, "app", "KeyError")
    project.configure(app=service(code))
    project.mendd("reload")
    project.write("go", "")
    (trace,) = wait_for(lambda: found(project, "app"), "a trace")
    assert trace["text"].endswith("'watched'\n")
    assert pid_of(project, "app") == pid


LOGGING = {
    "node": "try { null.id } catch (e) { console.error(e) }; setTimeout(() => {}, 6e5)",
    "ruby": "require 'logger'\nbegin; nil.id; rescue => e; Logger.new(STDERR).error(e); end; sleep",
    "php": "<?php try { intdiv(1, 0); } catch (Error $e) { error_log($e); } sleep(600);",
}


@pytest.mark.parametrize(
    ("runtime", "error"),
    [("node", "TypeError"), ("ruby", "NoMethodError"), ("php", "DivisionByZeroError")],
)
def test_an_error_that_another_runtime_logs_is_found(project, runtime, error):
    if not shutil.which(runtime):
        pytest.skip(f"needs {runtime}")
    project.write("app", LOGGING[runtime])
    project.up(app={"command": [runtime, "app"], "heal": "off"})
    (trace,) = wait_for(lambda: found(project, "app"), "a trace")
    crash = read_crash(trace["text"].encode(), root=project.root)
    assert (crash.runtime, crash.type, crash.file, trace["times"]) == (runtime, error, "app", 1)
