"""What it costs to watch for errors: in a flood of ordinary lines, and in a flood of errors.

python benchmarks/speed/errors.py [--work watching printed recorded] [--runs 9] [--seconds 60]
It exits with 1 if a target is missed.
"""

import argparse
import contextlib
import math
import sqlite3
import statistics
import sys
import time

import psutil
from run import LOG_BYTES, MB, Project, flood, scratch, stamps, wait_for

from mendd.base import linux

ACCESS = (
    b'2026-01-01 12:00:00,123 INFO 127.0.0.1 - "GET /api/items/123?page=1 HTTP/1.1" 200 in 12 ms'
)
GROWTH = (2, 2, 0.1)  # MB allowed to the daemon, the keeper and the database, once warm
RATE = 5000  # errors a second
ERRORS = f"""
    import logging, sys, time

    def price(name):
        return {{}}[name]

    class Once(logging.Formatter):  # Writing out each traceback anew would take a whole core.
        text = ""

        def formatException(self, error):
            self.text = self.text or super().formatException(error)
            return self.text

    logging.basicConfig()
    logging.root.handlers[0].setFormatter(Once())
    began, count = time.monotonic(), 0
    while time.monotonic() - began < float(sys.argv[1]):
        for count in range(count + 1, count + 51):
            try:
                price(count)
            except KeyError:
                logging.exception("the request failed")
        time.sleep(max(began + count / {RATE} - time.monotonic(), 0))
    print(count, file=open("count", "w"), flush=True)
    time.sleep(600)
"""


def processes(project):
    daemon = psutil.Process(project.call("ping")["pid"])
    return daemon, daemon.parent()


def busy(process):
    """Seconds that its main thread has spent on a processor."""
    with open(f"/proc/{process.pid}/schedstat") as file:
        return int(file.read().split()[0]) / 1e9


def database_size(project):
    """Its pages, even those still in the write-ahead log, which SQLite reuses once it is full."""
    with contextlib.closing(sqlite3.connect(project.home.database)) as database:
        pragmas = ("PRAGMA page_count", "PRAGMA page_size")
        return math.prod(database.execute(pragma).fetchone()[0] for pragma in pragmas)


def log_a_flood(survived):
    with scratch() as folder:
        command = flood(folder, ACCESS.ljust(99) + b"\n")["a"]
        project = Project(folder).up(
            a={"command": command, "log_max_size": 0, "survived": survived}
        )
        ours, log = processes(project), project.home.logs / "a.log"
        before = sum(map(busy, ours))
        wait_for(lambda: log.stat().st_size >= LOG_BYTES)
        return log.stat().st_mtime - stamps(folder / "began")[0], sum(map(busy, ours)) - before


def watching(options):
    runs = [(log_a_flood("off"), log_a_flood("ask")) for _ in range(options.runs)]
    print(f"| 200 MB of lines, median of {options.runs} | Unwatched | Watched | Cost |")
    print("|---|--:|--:|--:|")
    costs = []
    for column, name in enumerate(("Time (s)", "Processor time of the keeper and daemon (s)")):
        off, on = (statistics.median(run[arm][column] for run in runs) for arm in (0, 1))
        costs.append(on / off - 1)
        print(f"| {name} | {off:.3f} | {on:.3f} | {costs[-1]:+.1%} |")
    return max(costs) < 0.1


def errors(options, *, record):
    with scratch() as folder:
        (project := Project(folder)).write("app.py", ERRORS)
        project.up(
            app={"command": [sys.executable, "app.py", str(options.seconds)], "record": record}
        )
        (daemon, keeper), began, rows = processes(project), time.monotonic(), []
        print(f"| {'Recorded' if record else 'Printed only'}, at (s) | Daemon (MB) | Keeper (MB) "
              "| Database (MB) | Its write-ahead log (MB) | Daemon's processor time (s) |\n"
              "|--:|--:|--:|--:|--:|--:|")  # fmt: skip
        log = project.home.database.with_name(f"{project.home.database.name}-wal")
        for step in range(1, 7):
            time.sleep(max(began + options.seconds * step / 6 - time.monotonic(), 0))
            memory = (each.memory_info().rss / MB for each in (daemon, keeper))
            rows.append((*memory, database_size(project) / MB))
            cells = (time.monotonic() - began, *rows[-1], log.stat().st_size / MB, busy(daemon))
            print("|", " | ".join(f"{cell:.2f}" for cell in cells), "|")
        (raised,) = wait_for(lambda: stamps(folder / "count"))
        time.sleep(3)
        counts = [incident["count"] for incident in project.incidents()]
        print(f"{raised:.0f} errors, {raised / options.seconds:.0f} a second. Counted: {counts}")
        growth = zip(rows[1], rows[-1], GROWTH, strict=True)
        is_flat = all(last - early < allowed for early, last, allowed in growth)
        return is_flat and len(counts) == 1 and raised > 0.95 * RATE * options.seconds


def main():
    works = {
        "watching": watching,
        "printed": lambda options: errors(options, record=False),
        "recorded": lambda options: errors(options, record=True),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", nargs="+", choices=works, default=works)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    linux.adopt_orphans()
    missed = [work for work in options.work if not works[work](options)]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
