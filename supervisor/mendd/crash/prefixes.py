"""Removing what a logger, Docker or the journal puts before every line of a stack trace.

There is no list of formats. The prefix is whatever stands before a line that runtimes print at
the margin, if the line next to it starts the same way but for its digits.
"""

import re

_AT_MARGIN = re.compile(
    r'  \+ Exception Group Traceback|(?:  |> )?File "[^"]{1,500}+", line \d'
    r"|    at \S|   at \S++\(|\tat \S|goroutine \d{1,9} \["
    r"|thread '[^']{0,99}+'[ (\d)]{1,12}panicked"
    r"|╭─++ Traceback"
)
_LONGEST_PREFIX = 300
_MOST_SHAPES = 16


def strip(lines: list[str]) -> list[str]:
    lines = list(lines)
    tried: set[str] = set()
    for index in _candidates(lines):
        found = _AT_MARGIN.search(lines[index], 0, _LONGEST_PREFIX * 3)
        prefix = lines[index][: found.start()] if found else ""
        if len(prefix) > _LONGEST_PREFIX or not any(map(str.isalnum, prefix)):
            continue
        neighbours = lines[max(index - 1, 0) : index] + lines[index + 1 : index + 2]
        outline = _outline(prefix).rstrip()
        if outline in tried or not any(_outline(line).startswith(outline) for line in neighbours):
            continue
        tried.add(outline)
        shape = _shape(prefix)
        lines[:] = [line[start.end() :] if (start := shape.match(line)) else line for line in lines]
        if len(tried) == _MOST_SHAPES:
            break
    return lines


def _candidates(lines: list[str]) -> list[int]:
    return [
        index
        for index, line in enumerate(lines)
        if ('File "' in line or "at " in line or "goroutine " in line or "Traceback" in line)
        and not line.startswith(('  File "', "    ", "\t", "{"))
    ]


def _outline(text: str) -> str:
    return re.sub(r" *+\d++| ++", "", text[: _LONGEST_PREFIX * 2])


def _shape(prefix: str) -> re.Pattern[str]:
    """Matches the prefix with other numbers in it. A blank line may lack its last spaces."""
    stem = prefix.rstrip(" ")
    pattern = r" *+\d++".join(re.escape(part.rstrip(" ")) for part in re.split(r"\d+", stem))
    return re.compile(f"{pattern}(?:{prefix[len(stem) :]}| *+$)")
