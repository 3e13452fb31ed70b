"""Named slots, each holding at most one run. A run is over only when its last descendant is."""

import binascii
import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from mendd.base import linux
from mendd.base.users import User, other_user
from mendd.process.keeper import strays
from mendd.process.keeper.loop import Loop, Timer
from mendd.process.keeper.output import Log, Output
from mendd.process.keeper.spawn import spawn

Launch = dict[str, Any]

_AFTER_CRASH = 2  # seconds that a dead process's children get to follow it
_UNKILLABLE = 10  # seconds after SIGKILL at which descendants are given up on


class Run:
    def __init__(self, slot: str, launch: Launch, pid: int, mark: int, output: Output) -> None:
        self.slot, self.launch, self.pid, self.mark, self.output = slot, launch, pid, mark, output
        self.began = self.ended = time.monotonic()
        self.status: int | None = None
        self.armed: bool = launch["armed"]
        self.stopping = False
        self.killed_at: float | None = None
        self.strays = 0
        self.timer: Timer | None = None
        self._group_gone = False

    def signal_group(self, number: int) -> bool:
        """A group's id can be reused once it has no members, so then it is never used again."""
        if self._group_gone:
            return False
        try:
            os.killpg(self.pid, number)
        except OSError:
            self._group_gone = self.status is not None
            return False
        return True

    @property
    def may_linger(self) -> bool:
        """A filter such as `tee` gets a moment to finish unasked; less if a restart is waiting."""
        return not self.stopping and time.monotonic() - self.ended < (0.1 if self.status else 0.5)

    @property
    def restarts_itself(self) -> bool:
        """The daemon arms a run with its restart, so that a crash waits for nobody."""
        if self.stopping or not self.armed or self.status in self.launch["final_codes"]:
            return False
        return bool(self.ended - self.began >= self.launch["stable_after"])


class Slots:
    def __init__(self, loop: Loop, project: int, emit: Callable[..., None]) -> None:
        self.runs: dict[str, Run] = {}
        self._loop, self._project, self._emit = loop, project, emit
        self._by_pid: dict[int, Run] = {}
        self._ending: list[Run] = []  # the main process is gone, but perhaps not the rest
        self._logs: dict[str, Log] = {}
        self._marks = {project}
        self._count = 0
        self._recheck: Timer | None = None

    def start(self, slot: str, launch: Launch) -> None:
        if slot in self.runs:
            return
        mark = self._next_mark()
        try:
            user = other_user(launch["user"])
            log = self._log_for(slot, launch, user)
            linux.set_mark(mark)
            pid, pipe = spawn(launch, user, mark)
        except (OSError, ValueError) as error:
            self._could_not_start(slot, error)
            return
        finally:
            linux.set_mark(self._project)
        output = Output(self._loop, pipe, log, lambda t: self._emit("printed", slot=slot, text=t))
        output.awaited.update(launch["expect"])
        run = self.runs[slot] = self._by_pid[pid] = Run(slot, launch, pid, mark, output)
        self._marks.add(mark)
        self._emit("started", slot=slot, pid=pid, mark=mark, at=run.began)

    def stop(self, slot: str, timeout: float, signal_number: int) -> None:
        if not (run := self.runs.get(slot)):
            return
        if not run.stopping and run.status is None:
            run.signal_group(signal_number)
            run.signal_group(signal.SIGCONT)
            run.launch = run.launch | {"stop_signal": signal_number}
            run.timer = self._loop.later(timeout, lambda: self._kill(run))
        run.stopping = True
        if not timeout:
            self._kill(run)

    def signal(self, slot: str, signal_number: int) -> None:
        if (run := self.runs.get(slot)) and run.status is None:
            with contextlib.suppress(OSError):
                os.kill(run.pid, signal_number)  # unreaped, so the pid is still its own

    def arm(self, slot: str, armed: bool, launch: Launch | None = None) -> None:
        if run := self.runs.get(slot):
            run.armed, run.launch = armed, launch or run.launch

    def expect(self, slot: str, text: str) -> None:
        if run := self.runs.get(slot):
            run.output.awaited.add(text)

    def forget(self, slot: str) -> None:
        if slot not in self.runs and (log := self._logs.pop(slot, None)):
            log.close()

    def reaped(self, pid: int, status: int) -> None:
        if run := self._by_pid.pop(pid, None):
            run.status, run.ended = status, time.monotonic()
            self._ending.append(run)

    def settle(self) -> None:
        """Finish the runs that have nothing left alive, and chase the rest."""
        if not self._ending:
            return
        orphans: dict[int | None, list[int]] = {}
        for pid in linux.children_of(os.getpid()):
            if pid not in self._by_pid:
                orphans.setdefault(linux.mark_of(pid), []).append(pid)
        ending, self._ending = self._ending, []
        for run in ending:
            if self._chase(run, orphans.get(run.mark, [])):
                self._ending.append(run)
            else:
                self._finish(run)
        if self._recheck:
            self._recheck.cancel()
        self._recheck = self._loop.later(0.1, self.settle) if self._ending else None

    def _chase(self, run: Run, orphans: list[int]) -> bool:
        """Whether anything of the run is left."""
        if not run.signal_group(0) and not orphans:
            return False
        if run.killed_at is not None:
            run.signal_group(signal.SIGKILL)
            strays.signal_trees(orphans, signal.SIGKILL)
            return time.monotonic() - run.killed_at < _UNKILLABLE
        if not run.strays and not run.may_linger:
            run.strays = len(orphans) or 1
            if not run.timer:
                run.signal_group(run.launch["stop_signal"])
                grace = min(run.launch["stop_timeout"], _AFTER_CRASH)
                run.timer = self._loop.later(grace, lambda: self._kill(run))
            strays.signal_trees(orphans, run.launch["stop_signal"], except_group=run.pid)
        return True

    def _kill(self, run: Run) -> None:
        run.killed_at = run.killed_at or time.monotonic()
        if run.status is None:
            run.signal_group(signal.SIGKILL)
        self.settle()

    def _finish(self, run: Run) -> None:
        if run.timer:
            run.timer.cancel()
        run.output.close()
        if log := self._logs.get(run.slot):
            log.end_line()
        del self.runs[run.slot]
        self._marks.remove(run.mark)
        self._emit(
            "exited",
            slot=run.slot,
            status=run.status,
            at=run.ended,
            output=binascii.b2a_base64(run.output.tail, newline=False).decode(),
            strays=run.strays,
            forced=run.killed_at is not None,
            respawned=run.restarts_itself,
        )
        if run.restarts_itself:
            self.start(run.slot, run.launch | {"armed": True})

    def _could_not_start(self, slot: str, error: Exception) -> None:
        problem = str(error)
        if isinstance(error, OSError) and error.strerror:
            problem = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            if error.errno == errno.EMFILE:
                problem += ": raise `ulimit -n`, as each service takes two descriptors"
        if log := self._logs.get(slot):
            log.write(f"mendd: cannot start: {problem}\n".encode(errors="replace"))
        problem = problem.encode(errors="replace").decode()
        self._emit("exited", slot=slot, status=127, at=time.monotonic(), error=problem)

    def _log_for(self, slot: str, launch: Launch, user: User | None) -> Log | None:
        if slot in self._logs and self._logs[slot].settings != launch["log"]:
            self._logs.pop(slot).close()
        if launch["log"] and slot not in self._logs:
            self._logs[slot] = Log(
                launch["log"], user, lambda text: self._emit("problem", slot=slot, text=text)
            )
        return self._logs.get(slot)

    def _next_mark(self) -> int:
        while True:
            self._count = (self._count + 1) % (1 << strays.RUN_BITS)
            if (mark := self._project | self._count) not in self._marks:
                return mark
