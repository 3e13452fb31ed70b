"""One run of a service or command: its main process, its group, and how far its end has come."""

import contextlib
import os
import signal
import time
from typing import Any

from mendd.process.keeper.loop import Timer
from mendd.process.keeper.output import Output

Launch = dict[str, Any]


class Run:
    def __init__(self, slot: str, launch: Launch, pid: int, mark: int, output: Output) -> None:
        self.slot, self.launch, self.pid, self.mark, self.output = slot, launch, pid, mark, output
        self.began = self.ended = time.monotonic()
        self.status: int | None = None
        self.armed: bool = launch["armed"]
        self.stopping = self.group_asked = False
        self.killed_at: float | None = None
        self.strays = 0
        self.timer: Timer | None = None
        self.stopper: int | None = None  # the pid of its stop_command, while that runs
        self.cleanup = contextlib.ExitStack()  # what is closed when it is over
        self._group_gone = False

    def ask_to_stop(self) -> None:
        send = self.signal_main if self.launch.get("stop_target") == "main" else self.signal_group
        send(self.launch["stop_signal"])
        self.signal_group(signal.SIGCONT)
        self.group_asked = send == self.signal_group

    def signal_main(self, number: int) -> None:
        if self.status is None:  # unreaped, so the pid is still its own
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)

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
