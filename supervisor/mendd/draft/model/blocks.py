"""Finding the code in an answer, among the prose."""

import re
from collections.abc import Iterator

_OPENS = re.compile(r"(?P<lead>[^`~]{0,200}?)(?P<fence>`{3,}|~{3,}) ?(?P<tag>[\w+-]*)[^`]{0,80}")
_NOT_CODE = {"bash", "sh", "shell", "console", "output", "json", "toml", "yaml"}
_PROSE = re.compile(r"(?:[-*>]+ |\d+\. |\*\*)?[A-Z][a-z']*(?:[,:!.*]+$|[,:!.*]* [A-Za-z`])")
_USAGE = re.compile(r"(?:#|//) ?(?:example|usage|test|call|run|output)", re.IGNORECASE)


def code_blocks(answer: str, source: list[str]) -> Iterator[list[str]]:
    """The fenced blocks that end, or else the answer without its prose. Never its thoughts."""
    lines = _without_thoughts(answer.replace("\r\n", "\n").replace("\r", "\n")).split("\n")
    known = {line.strip() for line in source}
    at, fenced = 0, False
    while at < len(lines):
        opens = _OPENS.fullmatch(lines[at].rstrip())
        at += 1
        if opens is None:
            continue
        fenced = True
        end = _closing_line(lines, at, opens)
        if end is None:
            return  # cut off
        last = lines[end].rstrip().rstrip(opens["fence"][0])
        if opens["tag"].lower() not in _NOT_CODE:
            yield _without_usage([*lines[at:end], last], known)
        at = end + 1
    if not fenced:
        yield _without_usage(_without_prose(lines, known), known)


def trimmed(lines: list[str]) -> list[str]:
    filled = [at for at, line in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _without_thoughts(answer: str) -> str:
    if end := re.search(r"</(?:think|thinking|reasoning)>(?![\"'])", answer):
        return answer[end.end() :]
    return "" if re.match(r"\s*<(?:think|thinking|reasoning)>", answer) else answer


def _closing_line(lines: list[str], start: int, opens: re.Match[str]) -> int | None:
    """A fence that is indented further than the opening one is part of the code."""
    fence = opens["fence"]
    ends = []
    for at in range(start, len(lines)):
        if lines[at].rstrip().endswith(fence):
            if lines[at].index(fence) <= len(opens["lead"]) + 1:
                return at
            ends.append(at)
    return ends[-1] if ends else None


def _without_prose(lines: list[str], known: set[str]) -> list[str]:
    code: list[str] = []
    for line in lines:
        if _PROSE.match(line) and line.strip() not in known:
            if code:
                break
        elif code or line.strip():
            code.append(re.sub(r"^`([^`]+)`$", r"\1", line))
    return code


def _without_usage(lines: list[str], known: set[str]) -> list[str]:
    lines = trimmed(lines)
    for at, line in enumerate(lines[1:], 1):
        opens = _USAGE.match(line) and not lines[at - 1].strip()
        if opens and not any(len(text) > 3 and text.strip() in known for text in lines[at:]):
            return trimmed(lines[:at])
    return lines
