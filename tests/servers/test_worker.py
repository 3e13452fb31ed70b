"""A real Celery worker and a real Redis."""

import subprocess

import pytest

from support import frameworks
from support.project import free_port, wait_for
from support.supervising import pid_of, wait_lines, wait_log

# The first test may have to install them.
pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]

TASKS = """
    import os, time
    from celery import Celery

    app = Celery(broker=os.environ["BROKER"])

    @app.task
    def work():
        print("began", file=open("work", "a"), flush=True)
        while not os.path.exists("finish"):
            time.sleep(0.05)
        print("finished", file=open("work", "a"), flush=True)
"""


class Stack:
    def __init__(self, project):
        self._project, self._port = project, free_port()
        self._celery = [str(frameworks.python_programs() / "celery"), "-A", "tasks"]
        self._env = {"BROKER": f"redis://127.0.0.1:{self._port}"}
        redis = [frameworks.program("redis-server", "redis-server"), "--bind", "127.0.0.1"]
        project.write("app/tasks.py", TASKS)
        project.up(
            redis={"command": [*redis, "--port", self._port], "ready": {"tcp": self._port}},
            worker={
                "command": [*self._celery, "worker", "--concurrency=1", "--loglevel=info"],
                "cwd": "app",
                "env": self._env,
                "depends_on": ["redis"],
                "ready": {"log": " ready."},
                "stop_target": "main",
                "stop_timeout": 60,
                "backoff_max": 0.5,
                "window": 5,
                "give_up_after": 2,  # A crash that was blamed on the code would end it for good.
            },
        )
        pid_of(project, "worker")

    def send_task(self):
        call, env = [*self._celery, "call", "tasks.work"], self._project.env | self._env
        subprocess.run(call, cwd=self._project.root / "app", env=env, check=True)

    def redis(self, *words):
        code = f"import redis; redis.Redis('127.0.0.1', {self._port}).execute_command(*{words})"
        subprocess.run([frameworks.python_programs() / "python", "-c", code], check=True)


def test_a_stop_lets_the_running_task_finish(project):
    Stack(project).send_task()
    wait_lines(project, "app/work")

    stopping = project.spawn("stop", "worker")
    wait_log(project, "worker", "Warm shutdown")
    project.write("app/finish", "")

    assert stopping.wait(60) == 0
    assert project.lines("app/work") == ["began", "finished"]


def test_a_worker_recovers_by_itself_after_a_read_only_spell(project):
    stack = Stack(project)
    project.write("app/finish", "")

    stack.redis("REPLICAOF", "127.0.0.1", free_port())  # as in a failover
    wait_for(lambda: project.service("worker")["restarts"] >= 3, timeout=120)
    assert {incident["crash"]["cause"] for incident in project.incidents()} == {"environment"}
    stack.redis("REPLICAOF", "NO", "ONE")
    stack.send_task()

    assert wait_lines(project, "app/work", 2) == ["began", "finished"]
    assert project.wait_incident("closed")["resolution"] == "recovered"
