"""The daemon's own log: readable on a terminal, JSON otherwise. The keeper carries it off."""

import asyncio
import sys
from typing import TYPE_CHECKING, Any

from mendd.memory.feed import Entry

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_WARNINGS = {"crashed", "unhealthy", "problem", "needs-human", "rolled-back", "parked", "withdrawn"}


class DaemonLog:
    def __init__(self, *, readable: bool) -> None:
        self._log = _logger(readable)

    def entry(self, entry: Entry) -> None:
        about = {"service": entry.service, "incident": entry.incident}
        write = self._log.warning if entry.kind in _WARNINGS else self._log.info
        write(entry.text, kind=entry.kind, **{key: v for key, v in about.items() if v is not None})

    def failure(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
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
    ending: list[Any] = [steps.format_exc_info, steps.JSONRenderer()]
    if readable:
        ending = [_service_first, structlog.dev.ConsoleRenderer(colors=True, pad_level=False)]
    logger: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr), [steps.add_log_level, stamp, *ending]
    ).bind()
    return logger


def _service_first(_: object, __: str, event: dict[str, Any]) -> dict[str, Any]:
    event.pop("kind", None)
    if service := event.pop("service", None):
        event["event"] = f"{service}: {event['event']}"
    return event
