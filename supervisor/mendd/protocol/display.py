"""Putting the daemon's answers into words, the same in the CLI and the TUI."""

from mendd.base.text import one_line, plain, visible

__all__ = ["duration", "one_line", "plain", "size", "visible"]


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
