"""On a daemon's PYTHONPATH, makes its Nth journal commit or file operation go wrong.

The plan is the file named by FAULT_PLAN: {"at": N, "how": "kill" | "ENOSPC" | "EIO", "source": PATH}.
Counting starts when that file appears. Each step is logged beside it, and so is what the source
file held at the fault. A full disk stays full for a moment; an I/O error happens once.
"""

import errno
import functools
import json
import os
import signal
import sqlite3
import sys
import time
from pathlib import Path

FULL_FOR = 0.5


def install(plan_file):
    from mendd.memory.store import Store
    from mendd.process import linux

    steps, full_until = 0, 0.0

    def step(name):
        """The error number that this step must fail with, if any."""
        nonlocal steps, full_until
        if time.monotonic() < full_until:
            return errno.ENOSPC
        if not plan_file.exists() or plan_file.with_suffix(".fired").exists():
            return None
        plan, steps = json.loads(plan_file.read_text()), steps + 1
        with plan_file.with_suffix(".steps").open("a") as log:
            print(name, file=log)
        if steps != plan["at"]:
            return None
        plan_file.with_suffix(".fired").write_bytes(Path(plan["source"]).read_bytes())
        if plan["how"] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if plan["how"] == "ENOSPC":
            full_until = time.monotonic() + FULL_FOR
        return getattr(errno, plan["how"])

    def faulty(function):
        @functools.wraps(function)
        def call(*arguments, **options):
            healing = sys._getframe(1).f_globals["__name__"].startswith("mendd.heal")
            reads = function.__name__ == "open" and not arguments[1] & os.O_CREAT
            if healing and not reads and (code := step(function.__name__)):
                raise OSError(code, os.strerror(code))
            return function(*arguments, **options)

        return call

    for name in ("open", "fsync", "fchmod", "utime", "unlink", "replace"):
        setattr(os, name, faulty(getattr(os, name)))
    linux.exchange = faulty(linux.exchange)
    run, changes = Store.run, 0

    def faulty_run(store, sql, *values):
        nonlocal changes
        if sql == "BEGIN IMMEDIATE":
            changes = store._db.total_changes
        wrote = sql == "COMMIT" and store._db.total_changes != changes
        if wrote and store.value("PRAGMA synchronous") == 2 and (code := step("commit")):
            with store._errors():
                raise sqlite3.OperationalError(os.strerror(code))
        return run(store, sql, *values)

    Store.run = faulty_run


if "mendd.daemon" in sys.orig_argv:
    install(Path(os.environ["FAULT_PLAN"]))
