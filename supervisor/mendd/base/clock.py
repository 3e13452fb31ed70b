"""Deadlines use the monotonic clock, while files and records use the time of day."""

import time


def clock_time(moment: float) -> float:
    """The time of day of a moment on the monotonic clock."""
    return time.time() - (time.monotonic() - moment)
