"""Crashing, flooding and healthy services, with reloads, clients and kills of the daemon.

    python benchmarks/soak.py [--minutes 20] [--seed 1]

The daemon is killed at random in the first half. It is left alone in the second, so that a leak
has time to show. Exits with 1 if a check fails.
"""

import argparse
import contextlib
import random
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from mendd.errors import MenddError
from mendd.protocol.client import encode

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.healing import CRASHES_LATER, broken_service, source, teach_rename
from support.project import Project

COUNTER = "import itertools, time\nfor n in itertools.count():\n    print(n)\n    time.sleep(0.02)"
FLOOD = (
    "import time\nwhile True:\n    print(('x' * 99 + '\\n') * 5000, end='')\n    time.sleep(0.1)"
)
HEALTHY = [f"healthy{n}" for n in range(3)]
MB = 1 << 20


def services(project):
    small = {"log_max_size": "16KB", "log_backups": 1000}
    return {name: {"command": ["python", "-c", COUNTER]} | small for name in HEALTHY} | {
        "flood": {"command": ["python", "-c", FLOOD], "log_max_size": "5MB", "log_backups": 2},
        "loop": {"command": "sleep 600 & cat /no/such/file", "backoff_max": 0.5},
        "flap": {"command": "sleep 1.2; exit 3", "window": 1},
        "mended": broken_service(project, folder="mended"),
        "restored": broken_service(project, CRASHES_LATER, folder="restored"),
    }


class Soak:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.services = services(project)
        self.broken = {name: source(project, name) for name in ("mended", "restored")}
        self.done, self.stalled = Counter(), []

    def kill(self):
        self.project.kill_daemon()

    def reload(self):
        extra = {f"extra{self.random.randrange(3)}": {"command": "sleep 600"}}
        self.project.configure(**self.services | extra)
        self.project.call("reload")

    def look(self):
        self.project.call("status")
        self.project.call("logs", name="flood")
        self.project.call("incident", id=self.random.choice(self.project.incidents())["id"])

    def stall(self):
        """A client that asks for the feed and never reads it."""
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(self.project.home.socket))
        client.sendall(encode("follow", {"limit": 5000}))
        self.stalled.append(client)
        if len(self.stalled) > 3:
            self.stalled.pop(0).close()

    def redeploy(self):
        """Put the broken code back, so that it is mended again."""
        if self.project.incidents("mended")[-1]["state"] == "healed":
            self.project.write("mended/main.py", self.broken["mended"])
            self.project.call("restart", names=["mended", "restored"], wait=False)

    def act(self, may_kill):
        actions = [self.reload, self.look, self.look, self.stall] * 4 + [self.redeploy]
        action = self.random.choice(actions + [self.kill] * 2 * may_kill)
        with contextlib.suppress(MenddError):
            action()
            self.done[action.__name__] += 1

    def sample(self):
        daemon = self.project.call("status")["daemon"]
        row = {}
        for name, key in (("daemon", "pid"), ("keeper", "keeper_pid")):
            process = psutil.Process(daemon[key])
            row[f"{name} MB"] = process.memory_info().rss / MB
            row[f"{name} descriptors"] = process.num_fds()
        home = self.project.home
        row["database MB"] = home.database.stat().st_size / MB
        row["feed entries"] = self.project.call("feed", limit=1)[-1]["id"]
        row["backups"] = len(list(home.backups.glob("*")))
        return row


def every_line_once(project, name):
    log = project.home.logs / f"{name}.log"
    rotated = sorted(log.parent.glob(f"{log.name}.*"), key=lambda path: -int(path.suffix[1:]))
    numbers = [int(line) for path in (*rotated, log) for line in path.read_text().splitlines()]
    print(f"{name}: {len(numbers):,} lines in {len(rotated) + 1} files")
    return numbers == list(range(len(numbers)))


def soak(project, minutes, seed):
    teach_rename(project)
    run = Soak(project, seed)
    project.up(**run.services).wait_incident("healed")
    pids = {name: project.service(name)["pid"] for name in HEALTHY}
    began, samples = time.monotonic(), []
    for tenth in range(1, 11):
        while time.monotonic() < began + 6 * minutes * tenth:
            run.act(may_kill=tenth <= 5)
            time.sleep(run.random.uniform(0.2, 1.5))
        samples.append(row := run.sample())
        print(
            f"{minutes * tenth / 10:5.1f} min", *(f"{k} {v:.1f}" for k, v in row.items()), sep="  "
        )
        sys.stdout.flush()
    grew = {key: samples[-1][key] - samples[5][key] for key in samples[0]}
    checks = {
        "healthy services kept their pids": all(project.service(n)["pid"] == pids[n] for n in pids),
        "memory is flat (under 3 MB in the last 40%)": max(grew["daemon MB"], grew["keeper MB"])
        < 3,
        "descriptors are flat": max(grew["daemon descriptors"], grew["keeper descriptors"]) <= 8,
    }
    print(dict(run.done), Counter(each["state"] for each in project.incidents()))
    project.mendd("down")
    checks["no log line was lost"] = all([every_line_once(project, name) for name in HEALTHY])  # noqa: C419
    checks["the failed fix is restored"] = source(project, "restored") == run.broken["restored"]
    logged = project.home.daemon_log.read_text().splitlines()
    bugs = [line for line in logged if '"level": "error"' in line]
    print(*bugs[:5], sep="\n")
    checks["the daemon logged no bug"] = not bugs
    for what, passed in checks.items():
        print("ok    " if passed else "FAILED", what)
    return all(checks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        project = Project(Path(folder))
        try:
            passed = soak(project, options.minutes, options.seed)
        finally:
            project.mendd("down", status=None)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
