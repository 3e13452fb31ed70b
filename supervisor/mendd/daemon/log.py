"""The daemon's own log: readable on a terminal, JSON otherwise. The keeper carries it off."""

import asyncio
import contextlib
import sys
from typing import TYPE_CHECKING, Any

from mendd.protocol.messages import Entry

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_WARNINGS = {"crashed", "unhealthy", "problem", "needs-human", "rolled-back", "parked", "withdrawn"}


class DaemonLog:
    def __init__(self, *, readable: bool) -> None:
        self._log = _logger(readable)

    def entry(self, entry: Entry) -> None:
        about = {"service": entry.service, "incident": entry.incident}
        write = self._log.warning if entry.kind in _WARNINGS else self._log.info
        with contextlib.suppress(BrokenPipeError):  # the keeper has died
            write(entry.text, kind=entry.kind, **{k: v for k, v in about.items() if v is not None})

    def failure(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._log.error(context["message"], exc_info=context.get("exception"))


def _logger(readable: bool) -> "FilteringBoundLogger":
    # structlog imports rich if it can, for tracebacks. That would add a third to the daemon's size.
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog
    finally:
        del sys.modules["rich"]

    steps = structlog.processors
    stamp = steps.TimeStamper("%H:%M:%S", utc=False) if readable else steps.TimeStamper("iso")
    render: Any = _for_a_person if readable else steps.JSONRenderer()
    logger: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr),
        [steps.add_log_level, stamp, steps.format_exc_info, render],
    ).bind()
    return logger


def _for_a_person(_: object, __: str, event: dict[str, Any]) -> str:
    about = f"{event['service']}: " if "service" in event else ""
    return f"{event['timestamp']} {about}{event['event']}\n{event.get('exception', '')}".rstrip()
