"""The daemon's own log: readable on a terminal, JSON otherwise. The keeper carries it off."""

import asyncio
import contextlib
import json
import sys
import time
import traceback
from datetime import UTC, datetime
from typing import Any

from mendd.protocol.messages import Entry

_WARNINGS = {"crashed", "unhealthy", "problem", "needs-human", "rolled-back", "parked", "withdrawn"}


class DaemonLog:
    def __init__(self, *, readable: bool) -> None:
        self._render = _for_a_person if readable else _as_json

    def entry(self, entry: Entry) -> None:
        about = {"kind": entry.kind, "service": entry.service, "incident": entry.incident}
        level = "warning" if entry.kind in _WARNINGS else "info"
        self._write(**about, event=entry.text, level=level)

    def failure(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        trace = "".join(traceback.format_exception(error)).rstrip() if error else None
        self._write(event=context["message"], level="error", exception=trace)

    def _write(self, **fields: object) -> None:
        line = self._render({key: value for key, value in fields.items() if value is not None})
        with contextlib.suppress(BrokenPipeError):  # the keeper has died
            sys.stderr.write(f"{line}\n")


def _as_json(fields: dict[str, object]) -> str:
    return json.dumps(fields | {"timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"})


def _for_a_person(fields: dict[str, object]) -> str:
    about = f"{fields['service']}: " if "service" in fields else ""
    return f"{time.strftime('%T')} {about}{fields['event']}\n{fields.get('exception', '')}".rstrip()
