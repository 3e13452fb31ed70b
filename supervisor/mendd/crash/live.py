"""Finding the stack traces in the output of a process that is still running."""

import bisect
import time
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mendd.crash.ending import fatal_report
from mendd.crash.lines import is_log_line, lines_of
from mendd.crash.masks import template
from mendd.crash.read import reports_in
from mendd.crash.report import CAUSE, CONTEXT, HEADER, Report

# Every trace has one of these every few lines, even behind a prefix or inside a JSON string.
HINTS = (
    *('", line ', "Traceback (most", '"frames"', "❱"),  # Python
    *("   at ", "\tat ", "\\tat "),  # Node, .NET and Java
    *("+0x", ":in ", "Stack trace:", "Fatal error: "),  # Go, Ruby and PHP
    *(" panicked at ", " called at "),  # Rust and Perl
)

_SETTLE = 0.45  # seconds without growing, after which the last trace counts as whole
_LONGEST_HOLD = 5  # seconds for which a trace that seems to go on is waited for
_CARRIED = (4 * 1024, 16 * 1024, 96 * 1024)  # bytes: the least that holds the last trace is kept
_MOST_KINDS = 30  # in one reading. Beyond them, traces that differ only in message are alike.
_MOST_TRACES = 100  # that one reading gives out
_LINKS = frozenset((CAUSE, CONTEXT))
_ONE_LINERS = ("shell", "perl")  # whose errors look like any line that names a place


class Trace(NamedTuple):
    text: bytes
    times: int


class _Found(NamedTuple):
    lines: list[str]
    earliest: int  # the line at which the trace before it ends
    report: Report


class Unread(Struct, frozen=True):
    """The end of the output so far, in which a trace may have begun."""

    output: bytes = b""
    told: int = 0  # how many of the traces in it have been given out
    held: str = ""  # how far its last trace had come, if that one has not
    held_at: float = 0
    grew_at: float = 0


def find_traces(
    unread: Unread,
    pieces: list[bytes],
    *,
    scale: float = 1,
    whole: bool = False,
    failed_with: int | None = None,
) -> tuple[list[Trace], Unread]:
    """The new traces, one of each kind, and what to pass in with the next output.

    Output is missing between `pieces`, and `scale` says how much there was for each byte given.
    The last trace is held back while it may grow, unless the output is `whole`. With the status
    that the process `failed_with`, the error that it died of is left out.
    """
    found: list[_Found] = []
    halves = 0
    for number, piece in enumerate([unread.output + pieces[0], *pieces[1:]]):
        lines, reports = _read(piece)
        starts = [0, *(report.end for report in reports)]
        told = min(1 if number else unread.told, len(reports))
        new = [_Found(lines, *pair) for pair in zip(starts, reports, strict=False)][told:]
        # The trace on each side of a gap may be half of one.
        halves += told if number else 0
        if number < len(pieces) - 1 and new and _may_go_on(lines, reports[-1]):
            new, halves = new[:-1], halves + 1
        found += new
    held, now = "", time.monotonic()
    if failed_with is not None and (fatal := fatal_report(reports_in(lines), lines, failed_with)):
        wake = [each for each in new if each.report.end >= fatal.end]
        found = [each for each in found if each not in wake and _said(each.report) != _said(fatal)]
    elif new and not whole:
        more = _sequel(lines, reports[-1])
        held = f"{len(reports[-1].frames)} {len(reports[-1].chain)} {len(more)}"
        if not unread.held or len(pieces) > 1 or len(new) > 1:
            unread = replace(unread, held_at=now, grew_at=now)
        elif held != unread.held:
            unread = replace(unread, grew_at=now)
        settled = now - unread.grew_at >= _SETTLE and _LINKS.isdisjoint(more)
        if settled or now - unread.held_at >= _LONGEST_HOLD:
            held = ""
        else:
            found.pop()
    carried, count = _carried(piece, reports)
    unread = replace(unread, output=carried, told=max(count - bool(held), 0), held=held)
    return _kinds(found, scale * (1 + halves / max(len(found), 1))), unread


def _read(output: bytes) -> tuple[list[str], list[Report]]:
    lines = _without_interruptions(lines_of(output, most_lines=len(output) + 1))
    reports = reports_in(lines)
    return lines, [each for each in reports if len(each.frames) > (each.runtime in _ONE_LINERS)]


def _without_interruptions(lines: list[str]) -> list[str]:
    """Without the log lines that another thread wrote between two frames."""
    kept: list[str] = []
    logged = 0  # log lines in a row at the end of `kept`
    for line in lines:
        if logged and _is_call(line) and _is_call("".join(kept[-logged - 1 : -logged])):
            del kept[-logged:]
        logged = logged + 1 if is_log_line(line) and "Error" not in line else 0
        kept.append(line)
    return kept


def _is_call(line: str) -> bool:
    return line[:1].isspace() and line.lstrip().startswith(("at ", "from "))


def _said(report: Report) -> tuple[str | None, str]:
    """The same for an error that is logged on its way up, and then ends the process."""
    return report.type, report.message.partition("\n")[0]


def _sequel(lines: list[str], report: Report) -> list[str]:
    """The lines after a trace that may turn out to be more of it."""
    after = (line for line in lines[report.end :] if not is_log_line(line))
    return list(takewhile(lambda line: line[:1] in " \t" or line in (*_LINKS, HEADER), after))


def _may_go_on(lines: list[str], report: Report) -> bool:
    """Whether nothing but its sequel follows, up to a last line that may be cut short."""
    return len(lines) - report.end <= len(_sequel(lines, report)) + 1


def _carried(output: bytes, reports: list[Report]) -> tuple[bytes, int]:
    """An end of the output that has its last trace whole, and how many traces that end has."""
    for size in _CARRIED if reports else _CARRIED[-1:]:
        if len(output) <= size:
            return output, len(reports)
        end = output[-size:]
        theirs = _read(end)[1] if reports else []
        if theirs and _same(theirs[-1], reports[-1]):
            break
    return end, len(theirs)


def _same(one: Report, other: Report) -> bool:
    return (one.type, one.frames, one.chain) == (other.type, other.frames, other.chain)


def _kinds(found: list[_Found], scale: float) -> list[Trace]:
    kinds: dict[object, list[_Found]] = {}
    for each in found:
        report = each.report
        stack = report.type, report.frames, tuple(cause.type for cause in report.chain)
        key = stack, template(report.message)
        has_room = key in kinds or len(kinds) < _MOST_KINDS
        kinds.setdefault(key if has_room else stack, []).append(each)
    # That a sample holds an error once is no sign that it was printed more often.
    return [
        Trace(_text(*alike[0]), round(len(alike) * scale) if len(alike) > 1 else 1)
        for alike in list(kinds.values())[:_MOST_TRACES]
    ]


def _text(lines: list[str], earliest: int, report: Report) -> bytes:
    """The fewest lines that still read as this error."""
    end = report.end
    # Python marks no end of a message, so its reader takes in any ordinary lines that follow.
    rest = report.message.split("\n")[1:]
    if rest and rest == lines[end : end + len(rest)]:
        marked = [not line[:1].isalnum() for line in rest]  # indented, bracketed or blank
        end += next((n for n in range(len(rest)) if not any(marked[n : n + 2])), len(rest))

    def is_lost(start: int) -> bool:
        return not any(_same(each, report) for each in reports_in(lines[start:end]))

    start = bisect.bisect_left(range(end), True, lo=earliest, key=is_lost) - 1
    return "\n".join([*lines[max(start, earliest) : end], ""]).encode()
