"""Runs inside a service, on whatever Python that uses, and says when a fix's lines have run.

From Python 3.12 this costs nothing measurable. Before that it takes a trace function, which slows
every call, so it gives up after ten minutes. It must never be the reason that a service fails.
"""

from __future__ import annotations

import os
import sys

TRACE_FOR = 600


class Witness:
    def __init__(self, say: str, wanted: list[tuple[str, list[list[int]]]]) -> None:
        self.say = say
        self.unseen = {(file, first, last) for file, spans in wanted for first, last in spans}
        self.files = {file for file, _ in wanted}
        self.paths: dict[str, str] = {}

    def concerns(self, filename: str) -> bool:
        if filename not in self.paths:
            self.paths[filename] = os.path.realpath(filename)
        return self.paths[filename] in self.files

    def saw(self, filename: str, line: int) -> None:
        path = self.paths[filename]
        seen = {span for span in self.unseen if span[0] == path and span[1] <= line <= span[2]}
        self.unseen = self.unseen - seen
        if seen and not self.unseen:
            try:  # noqa: SIM105 - importing contextlib would slow every start
                os.write(2, (self.say + "\n").encode())
            except OSError:
                pass


def _monitor(witness: Witness) -> None:
    monitoring = vars(sys)["monitoring"]

    def on_line(code: object, line: int) -> object:
        filename = getattr(code, "co_filename", "")
        if witness.concerns(filename):
            witness.saw(filename, line)
        return monitoring.DISABLE

    monitoring.use_tool_id(4, "mendd")
    monitoring.register_callback(4, monitoring.events.LINE, on_line)
    monitoring.set_events(4, monitoring.events.LINE)


def _trace(witness: Witness) -> None:
    import threading
    from time import monotonic
    from types import FrameType
    from typing import Any

    deadline, stop = monotonic() + TRACE_FOR, sys.settrace

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        if not witness.unseen or monotonic() > deadline:
            stop(None)
            return None
        if event == "line":
            witness.saw(frame.f_code.co_filename, frame.f_lineno)
        return on_event if witness.concerns(frame.f_code.co_filename) else None

    threading.settrace(on_event)
    sys.settrace(on_event)


def _step_aside() -> None:
    """Let the `sitecustomize` that this one hides, if there is one, run as it would have."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize" and "MENDD_WITNESS" in os.environ:
    import json

    _step_aside()
    (_monitor if hasattr(sys, "monitoring") else _trace)(
        Witness(**json.loads(os.environ["MENDD_WITNESS"]))
    )
