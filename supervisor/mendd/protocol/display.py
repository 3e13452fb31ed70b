"""Putting the daemon's answers into words, the same in the CLI and the TUI."""

import time

from mendd.base.text import one_line as one_line
from mendd.base.text import plain as plain
from mendd.base.text import visible as visible
from mendd.protocol.messages import Attempt, Decision, Replica


def duration(seconds: float) -> str:
    """`42s`, `7m03s`, `3h12m`, `5d04h`."""
    left = max(int(seconds), 0)
    for big, big_unit, small, small_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if left >= big:
            return f"{left // big}{big_unit}{left % big // small:02}{small_unit}"
    return f"{left}s"


def size(count: int) -> str:
    """`840K`, `52M`, `1.5G`."""
    if count >= 1 << 30:
        return f"{count / (1 << 30):.1f}G"
    return f"{count >> 20}M" if count >= 1 << 20 else f"{count >> 10}K"


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def uptime(row: Replica) -> str:
    return "-" if row.uptime is None else duration(row.uptime)


def cpu(row: Replica) -> str:
    return "-" if row.cpu is None else f"{row.cpu:.0f}%"


def memory(row: Replica) -> str:
    return "-" if row.memory is None else size(row.memory)


def nature(attempt: Attempt) -> str:
    """Whether a draft is a repair or a choice. Nothing is said of a person's own edit."""
    if attempt.choice is None or attempt.drafter == "person":
        return ""
    if attempt.choice:
        return f"A choice, not a repair. {attempt.decides or 'It decides what the program does.'}"
    return "A repair: it gives back what the code already meant."


def decided(decision: Decision) -> str:
    why = f": {decision.why}" if decision.why else ""
    return f"{decision.action}{' always' * decision.always}, by {decision.by}{why}"
