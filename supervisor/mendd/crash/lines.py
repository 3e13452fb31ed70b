"""From a service's raw output to the lines that its runtime printed."""

import re

from mendd.text import plain

TAIL_BYTES = 256 * 1024
LONGEST_LINE = 2000

_LOG_LINE = re.compile(
    r"[\[{(]?(?:\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[A-Z][a-z]{2} [ \d]\d \d\d:|[IWEF]\d{4} )"
    r"|\[?(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL)\b"
    r'|\{"|(?:time|ts|level)='
)


def is_log_line(line: str) -> bool:
    return _LOG_LINE.match(line) is not None


def lines_of(output: bytes) -> list[str]:
    text = plain(output[-TAIL_BYTES:].decode(errors="replace"))
    return [line[:LONGEST_LINE].rstrip() for line in text.split("\n")]
