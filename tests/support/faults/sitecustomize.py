"""On a daemon's PYTHONPATH, makes its Nth journal commit or file operation go wrong.

FAULT_PLAN names a file that holds {"at": N, "how": "kill" | "ENOSPC" | "EIO", "source": PATH}.
Counting starts when that file appears. Each step is logged beside it, and so is what the source
file held at the fault. A full disk stays full for a moment; an I/O error happens once.
"""

import errno
import json
import os
import signal
import sqlite3
import sys
import time
from pathlib import Path

FULL_FOR = 0.5


class Faults:
    def __init__(self, plan):
        self.plan, self.steps, self.full_until = plan, 0, 0.0

    def step(self, name):
        """The error number that this step must fail with, if any."""
        if time.monotonic() < self.full_until:
            return errno.ENOSPC
        if not self.plan.exists() or self.plan.with_suffix(".fired").exists():
            return None
        plan, self.steps = json.loads(self.plan.read_text()), self.steps + 1
        with self.plan.with_suffix(".steps").open("a") as log:
            print(name, file=log)
        if self.steps != plan["at"]:
            return None
        self.plan.with_suffix(".fired").write_bytes(Path(plan["source"]).read_bytes())
        if plan["how"] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if plan["how"] == "ENOSPC":
            self.full_until = time.monotonic() + FULL_FOR
        return getattr(errno, plan["how"])

    def in_file_operation(self, function):
        def call(*arguments, **options):
            healing = sys._getframe(1).f_globals["__name__"].startswith("mendd.heal")
            reads = function.__name__ == "open" and not arguments[1] & os.O_CREAT
            if healing and not reads and (code := self.step(function.__name__)):
                raise OSError(code, os.strerror(code))
            return function(*arguments, **options)

        return call

    def in_commits(self, run):
        """Only durable ones: the feed's come at no fixed step."""
        changes = {}

        def call(store, sql, *values):
            if sql == "BEGIN IMMEDIATE":
                changes[store] = store._db.total_changes
            wrote = sql == "COMMIT" and store._db.total_changes != changes[store]
            if wrote and store.value("PRAGMA synchronous") == 2 and (code := self.step("commit")):
                with store._errors():
                    raise sqlite3.OperationalError(os.strerror(code))
            return run(store, sql, *values)

        return call


if "mendd.daemon" in sys.orig_argv:
    from mendd.base import linux
    from mendd.store.database import Store

    faults = Faults(Path(os.environ["FAULT_PLAN"]))
    for name in ("open", "fsync", "fchmod", "utime", "unlink", "replace"):
        setattr(os, name, faults.in_file_operation(getattr(os, name)))
    linux.exchange = faults.in_file_operation(linux.exchange)
    Store.run = faults.in_commits(Store.run)
