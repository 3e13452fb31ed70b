"""From a service's raw output to the lines that its runtime printed."""

import re

from mendd.base.text import plain
from mendd.crash import boxes, prefixes, records, tangles

TAIL_BYTES = 256 * 1024
TAIL_LINES = 10_000
LONGEST_LINE = 2000

_LOG_LINE = re.compile(
    r"[\[{(]?(?:\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[A-Z][a-z]{2} [ \d]\d \d\d:|[IWEF]\d{4} )"
    r"|\[?(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL)\b"
    r'|\{"|(?:time|ts|level|event)='
)


def is_log_line(line: str) -> bool:
    return _LOG_LINE.match(line) is not None


def lines_of(output: bytes, most_lines: int = TAIL_LINES) -> list[str]:
    """The end of the output without colours, JSON wrapping, logging prefixes or drawn boxes."""
    text = output[-TAIL_BYTES:].decode("utf-8-sig", errors="replace")
    text = _clean(records.unwrap(_clean(text))) if records.may_hold_any(text) else _clean(text)
    lines = [line[:LONGEST_LINE] for line in text.split("\n")[-most_lines:]]
    lines = boxes.redraw(prefixes.strip(lines))
    return tangles.untangle([line[:LONGEST_LINE].rstrip() for line in lines])


def _clean(text: str) -> str:
    """A progress meter redraws itself with a bare carriage return, which counts as a new line."""
    return plain(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"))
