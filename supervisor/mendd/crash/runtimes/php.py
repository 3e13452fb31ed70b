"""PHP's fatal errors. An uncaught exception comes with its stack, and after any that led to it."""

import re

from mendd.crash.model import Frame, Raised
from mendd.crash.report import MESSAGE_LINES, Report, with_cause

HINTS = ("Fatal error: ", "Parse error: ")

_START = re.compile(
    r"(?:(?:^|PHP )(?P<kind>Fatal|Parse) error: ++(?P<uncaught>Uncaught )?|^(?P<next>Next ))"
)
_THROWN = re.compile(r"(?:\w++\\)*+(\w++):? ?(.*)", re.DOTALL)
_PLACE = re.compile(r"(?=.*(?::| on line )\d{1,9}$)(.*) in (\S.*)(?::| on line )(\d{1,9})$")
_CALLER = re.compile(r"#\d++ (?:(.+?)\((\d{1,9})\): ([^(]*+))?")
_VENDOR = re.compile(r"(?:.*/)?vendor/")


def read(lines: list[str]) -> list[Report]:
    reports: list[Report] = []
    for index, line in enumerate(lines):
        found = _START.search(line)
        if not found or (found["next"] and not (reports and index - reports[-1].end <= 1)):
            continue
        text = [line[found.end() :], *lines[index + 1 : index + MESSAGE_LINES]]
        places = ((n, _PLACE.match(each)) for n, each in enumerate(text))
        count, place = next(((n, each) for n, each in places if each), (0, None))
        if not place:
            continue
        message = "\n".join([*text[:count], place[1].removesuffix(" and defined")])
        error_type = "ParseError" if found["kind"] == "Parse" else None
        if (found["uncaught"] or found["next"]) and (thrown := _THROWN.match(message)):
            error_type, message = thrown[1], thrown[2]
        frames, end = _stack(lines, index + count + 1, place[2], int(place[3]))
        chain: tuple[Raised, ...] = ()
        if found["next"]:
            earlier = reports.pop()
            cause = Raised(type=earlier.type, message=earlier.message, frames=earlier.frames)
            chain = with_cause((cause,), *earlier.chain)
        reports.append(
            Report(
                runtime="php",
                type=error_type,
                message=message,
                frames=frames,
                chain=chain,
                end=end,
                finality="fatal",
                libraries=_VENDOR,
            )
        )
    return reports


def _stack(lines: list[str], end: int, file: str, line: int) -> tuple[tuple[Frame, ...], int]:
    """Each entry gives a call's place and the function called, which holds the place before."""
    frames = []
    end += lines[end : end + 1] == ["Stack trace:"]
    while end < len(lines) and (caller := _CALLER.match(lines[end])):
        end += 1
        if caller[1]:
            frames.append(Frame(file=file, line=line, function=caller[3]))
            file, line = caller[1], int(caller[2])
    return (Frame(file=file, line=line), *reversed(frames)), end
