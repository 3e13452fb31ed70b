"""The part of a file that a model sees, with a numbered stand-in for each secret."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from mendd.base.redact import MARK, find_secrets
from mendd.code.javascript import Script
from mendd.code.syntax import Definition, Function, line_span, parse
from mendd.crash.fault import fault_of
from mendd.crash.model import Crash
from mendd.draft.types import Declined, Site, language_of

MAX_FUNCTION = 80  # lines; of a longer one, only the statements around the failure are shown
MAX_STATEMENT = 30
AROUND = 8
MAX_CHARACTERS = 12_000  # of the code at the crash, and again of all its callers
MAX_CALLERS = 3


class Region(Struct, frozen=True, kw_only=True):
    """Positions are indexes into `lines`."""

    file: str
    language: str
    lines: list[str]  # the whole file, with stand-ins
    hidden: dict[str, str]  # the secret behind each stand-in
    failing: int
    start: int
    end: int
    header: int | None = None  # where the region is a whole function: the line that opens it

    @property
    def shown(self) -> list[str]:
        return self.lines[self.start : self.end]

    @property
    def is_python(self) -> bool:
        return self.language == "python"

    def overlaps(self, other: "Region") -> bool:
        return self.file == other.file and self.start < other.end and other.start < self.end

    def within(self, lines: list[str]) -> "Region | None":
        """The same code in a version of the file that has changed elsewhere."""
        shown = self.shown
        starts = (at for at in range(len(lines)) if lines[at : at + len(shown)] == shown)
        if (start := min(starts, key=lambda at: abs(at - self.start), default=None)) is None:
            return None
        by = start - self.start
        header = None if self.header is None else self.header + by
        return replace(
            self,
            lines=lines,
            start=start,
            end=self.end + by,
            failing=self.failing + by,
            header=header,
        )


def find_region(site: Site, secrets: Sequence[str] = ()) -> Region | Declined:
    file, line = next(((f, n) for f, n in _places(site.crash) if f in site.sources and n), ("", 0))
    if not file or not line:
        return Declined("the crash names no line of a file that may be edited")
    language = language_of(file, site.crash.runtime)
    if language is None:
        return Declined(f"{file} is neither Python nor JavaScript")
    source = site.sources[file]
    masked, hidden = _mask(source, secrets)
    lines = masked.split("\n")
    if not 0 < line <= len(lines):
        return Declined(f"{file} has no line {line}")
    found = _in_python(source, line) if language == "python" else _in_javascript(source, line)
    start, end, header = found or _nearby(lines, line - 1)
    if sum(map(len, lines[start:end])) > MAX_CHARACTERS:
        return Declined(f"the code at the crash is longer than {MAX_CHARACTERS:,} characters")
    return Region(
        file=file,
        language=language,
        lines=lines,
        hidden=hidden,
        failing=line - 1,
        start=start,
        end=end,
        header=header,
    )


def find_regions(site: Site, secrets: Sequence[str] = ()) -> list[Region] | Declined:
    """The code at the crash, then that of the calls that led there, nearest first."""
    if isinstance(first := find_region(site, secrets), Declined):
        return first
    regions, room = [first], MAX_CHARACTERS
    places = (place for place in dict.fromkeys(_places(site.crash)) if place[0] in site.sources)
    for file, line in islice(places, 1, 1 + 2 * MAX_CALLERS):
        crash = Crash(runtime=site.crash.runtime, file=file, line=line)
        caller = find_region(Site(crash=crash, sources=site.sources), secrets)
        if isinstance(caller, Declined) or any(map(caller.overlaps, regions)):
            continue
        if (room := room - sum(map(len, caller.shown))) < 0 or len(regions) > MAX_CALLERS:
            break
        regions.append(caller)
    return regions


def _places(crash: Crash) -> Iterator[tuple[str | None, int | None]]:
    if crash.chain and fault_of(crash).family == "exhausted" and crash.type == "RuntimeError":
        # The fault is in the generator, not in what consumes it.
        yield from ((frame.file, frame.line) for frame in reversed(crash.chain[0].frames))
    yield crash.file, crash.line
    yield from ((frame.file, frame.line) for frame in reversed(crash.frames))


def _mask(source: str, secrets: Sequence[str]) -> tuple[str, dict[str, str]]:
    taken = set(re.findall(rf"{MARK}\d+_", source))
    hidden: dict[str, str] = {}
    pieces, done, number = [], 0, 1
    for start, end in find_secrets(source, secrets):
        while (stand_in := f"{MARK}{number}_") in taken or stand_in in hidden:
            number += 1
        hidden[stand_in] = source[start:end]
        pieces += [source[done:start], stand_in]
        done = end
    return "".join(pieces) + source[done:], hidden


def _nearby(lines: list[str], at: int) -> tuple[int, int, None]:
    start, end = max(at - AROUND, 0), min(at + AROUND + 1, len(lines))
    filled = [index for index in range(start, end) if lines[index].strip() or index == at]
    return filled[0], filled[-1] + 1, None


def _in_python(source: str, line: int) -> tuple[int, int, int | None] | None:
    if not (tree := parse(source)):
        return None
    path = list(_blocks_around(tree, line))
    functions = [node for _, node in path if isinstance(node, Function)]
    if functions and len(span := line_span(functions[-1])) <= MAX_FUNCTION:
        return span.start - 1, span.stop - 1, functions[-1].lineno - 1
    for block, node in path:
        if len(line_span(node)) <= MAX_STATEMENT:
            near = [line_span(other) for other in _neighbours(block, node)]
            return min(span.start for span in near) - 1, max(span.stop for span in near) - 1, None
    return None


def _blocks_around(node: ast.AST, line: int) -> Iterator[tuple[list[ast.stmt], ast.stmt]]:
    """Each statement that holds the line, with its siblings, outermost first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _blocks_around(child, line)
        elif isinstance(child, ast.stmt) and line in line_span(child):
            blocks = (value for _, value in ast.iter_fields(node) if isinstance(value, list))
            yield next(block for block in blocks if child in block), child
            yield from _blocks_around(child, line)
            return


def _neighbours(block: list[ast.stmt], node: ast.stmt) -> Iterator[ast.stmt]:
    yield node
    at, own = block.index(node), line_span(node)
    for side in (reversed(block[:at]), block[at + 1 :]):
        for other in side:
            span = line_span(other)
            is_far = span.start < own.start - AROUND or span.stop > own.stop + AROUND
            if is_far or isinstance(other, Definition):
                break
            yield other


def _in_javascript(source: str, line: int) -> tuple[int, int, int | None] | None:
    lines = Script(source).function_at(line - 1)
    return (lines.start, lines.stop, lines.start) if lines and len(lines) <= MAX_FUNCTION else None
