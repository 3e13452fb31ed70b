"""How a process ended, and which of the errors that it printed, if any, ended it."""

import re
import signal

from mendd.crash.report import Report

# How many lines of ordinary work may follow a report that is still taken for the crash. Even a
# fatal one can be followed by a buffer's worth of standard output, flushed on the way out.
WORK_ALLOWED = {"logged": 5, "likely": 40, "fatal": 500}

_WINDING_DOWN = re.compile(
    r"(?i)exit|shut|stop|clos(?:e|ing)|terminat|clean|flush|drain|abort|boot|bye|fatal|crash"
    r"|disconnect|releas|cancel|destroyed|never awaited|warning:|traceback|^npm |^note: |^[}\])]"
    r"|error|exception|fail|child process|was sent SIG"
)
# A server's own complaint that its workers cannot start, and the functions that start them.
_BOOT_FAILED = re.compile(r"Worker failed to boot|App failed to load|stopping the parent process")
_BOOTING = {"load_wsgi", "subprocess_started", "lifespan"}
_SELF_INFLICTED = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGINT")
_MEANINGS = {
    "SIGKILL": "which someone sent, or the kernel for lack of memory; the output does not say",
    "SIGSEGV": "a segmentation fault in native code",
    "SIGBUS": "a bad memory access in native code",
    "SIGILL": "an instruction that this processor cannot run",
    "SIGFPE": "an arithmetic fault in native code",
    "SIGABRT": "which a program sends itself when it cannot go on",
}


def signal_of(exit_status: int | None) -> str | None:
    """The signal behind a negative status, or behind the 128 + N of a wrapping shell."""
    if exit_status is None or not (exit_status < 0 or 128 < exit_status < 160):
        return None
    number = -exit_status if exit_status < 0 else exit_status - 128
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def in_words(exit_status: int | None) -> str:
    """What can be said of an end that the output does not explain."""
    if name := signal_of(exit_status):
        return ", ".join(filter(None, [f"was killed by {name}", _MEANINGS.get(name)]))
    how = "ended" if exit_status is None else f"exited with status {exit_status}"
    return f"{how} and printed no error that mendd can read"


def fatal_report(reports: list[Report], lines: list[str], exit_status: int | None) -> Report | None:
    """The report that the process died of. Blaming none is better than blaming a handled one."""
    if name := signal_of(exit_status):
        reports = [report for report in reports if report.aborts and name in _SELF_INFLICTED]
    if any(_BOOT_FAILED.search(line) for line in lines[-WORK_ALLOWED["fatal"] :]):
        reports = [report for report in reports if report.type != "HaltServer"]
        if booting := [report for report in reports if _is_booting(report) or report.undecided]:
            return booting[-1]
    if not reports:
        return None
    last = reports[-1]
    uncaught = next((report for report in reversed(reports) if report.finality != "logged"), last)
    # Other threads and exit handlers may log errors of their own while the process goes down.
    # A later error that reached the top of the main script shows that it was not going down.
    main_went_on = any(frame.function == "<module>" for frame in last.frames[:1])
    if not main_went_on and not _worked_on(lines, uncaught.end, WORK_ALLOWED["logged"]):
        return _whole(reports) if uncaught is last else uncaught
    # Python exits with status 1 on an exception that nothing caught.
    caught = exit_status == 0 or (last.runtime == "python" and exit_status not in (None, 1, 120))
    allowed = WORK_ALLOWED["logged" if caught and not name else last.finality]
    return None if _worked_on(lines, last.end, allowed) else _whole(reports)


def _is_booting(report: Report) -> bool:
    return any(frame.function in _BOOTING for frame in report.frames)


def _whole(reports: list[Report]) -> Report:
    """The last report, unless it is the start of another's chain, from a worker that was killed."""
    last = reports[-1]
    whole = (each for each in reversed(reports) if last.raised in each.chain and _is_booting(each))
    return next(whole, last)


def _worked_on(lines: list[str], start: int, allowed: int) -> bool:
    """Whether over `allowed` lines of work follow. Talk of failing or stopping counts little."""
    work = 0.0
    for index in range(start, len(lines)):
        line, following = lines[index], "".join(lines[index + 1 : index + 2])
        if line[:1].strip() and not following.startswith((" ", "\t")):
            work += 0.1 if _WINDING_DOWN.search(line) else 1
        if work > allowed:
            return True
    return False
