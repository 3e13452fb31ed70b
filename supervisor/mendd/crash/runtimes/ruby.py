"""Ruby's uncaught errors: the place, the message and its type, the callers, and then any causes."""

import re

from msgspec.structs import replace

from mendd.crash.model import Frame, Raised
from mendd.crash.report import MESSAGE_LINES, Report, with_cause

HINTS = (":in `", ":in '", ": syntax error")

_PLACE = r"(?P<file>[^\s:][^:]{0,300}+|<internal:[^>]++>):(?P<line>\d{1,9})"
_METHOD = r":in [`'](?P<method>[^']++)'"
_RAISED = re.compile(rf"{_PLACE}{_METHOD}: (?:(.*) \((?:\w++::)*+([A-Z]\w*+)\)|(unhandled .*))$")
_SYNTAX = re.compile(rf"(?:\S++: )?{_PLACE}: (syntax error.*?)(?: \(SyntaxError\))?$")
_CALLER = re.compile(rf"\s++from {_PLACE}(?:{_METHOD})?$")
_GEMS = re.compile(r".*/(?:gems|vendor/bundle|lib/ruby)/")


def read(lines: list[str]) -> list[Report]:
    reports: list[Report] = []
    for index, line in enumerate(lines):
        if found := _RAISED.match(line):
            report = _raised(found, lines, index + 1)
            if reports and reports[-1].end == index and reports[-1].finality == "likely":
                cause = Raised(type=report.type, message=report.message, frames=report.frames)
                first = reports.pop()
                report = replace(first, chain=with_cause(first.chain, cause), end=report.end)
            reports.append(report)
        elif (found := _SYNTAX.match(line)) and found["file"].endswith(".rb"):
            report = Report(runtime="ruby", type="SyntaxError", message=found[3], end=index + 1)
            reports.append(replace(report, frames=(_frame(found),), libraries=_GEMS))
    return reports


def _raised(found: re.Match[str], lines: list[str], start: int) -> Report:
    """The rest of the message, or an excerpt of the source, may come before the callers."""
    nearby = range(start, min(start + MESSAGE_LINES, len(lines)))
    end = next((i for i in nearby if _CALLER.match(lines[i]) or _RAISED.match(lines[i])), start)
    message = "\n".join([found[4] or found[6] or "", *lines[start:end]]).strip()
    frames = [_frame(found)]
    while end < len(lines) and (caller := _CALLER.match(lines[end])):
        frames.append(_frame(caller))
        end += 1
    in_thread = "terminated with exception" in lines[max(start - 2, 0)]
    return Report(
        runtime="ruby",
        type=found[5] or "RuntimeError",
        message=message,
        frames=tuple(reversed(frames)),
        end=end,
        finality="logged" if in_thread else "likely",
        libraries=_GEMS,
    )


def _frame(found: re.Match[str]) -> Frame:
    method = found.groupdict().get("method") or ""
    return Frame(file=found["file"], line=int(found["line"]), function=method)
