"""The imports that a model is shown, and those of its answer that belong at the top of the file."""

import ast
import re
from collections.abc import Iterator

from mendd.draft.model.layout import depths
from mendd.draft.model.region import Region

MAX_SHOWN = 12

_PYTHON = re.compile(r"(?:from [\w.]+ )?import\b")
_JAVASCRIPT = re.compile(r"import\b[^(]|(?:const|let|var) [^=]+= *require\(")
_NOISE = {"import", "from", "as", "const", "let", "var", "require"}


def is_import(line: str, region: Region) -> bool:
    return (_PYTHON if region.is_python else _JAVASCRIPT).match(line) is not None


def relevant_imports(region: Region) -> list[str]:
    """Those outside the region that bind a name that it uses."""
    used = words(region.shown)
    statements = (
        _joined(region.lines[start:end])
        for start, end in _top_imports(region.lines, region)
        if not region.start <= start < region.end
    )
    return [text for text in statements if _bound(text, region) & used][:MAX_SHOWN]


def split_imports(block: list[str], region: Region) -> tuple[list[str], list[str]]:
    """The imports that open a block, each on one line, and the rest of it."""
    imports, done = [], 0
    for start, end in _statements(block, region):
        if not is_import(block[start].lstrip(), region):
            break
        imports.append(_joined(block[start:end]))
        done = end
    return imports, block[done:]


def imports_in(block: list[str], region: Region) -> list[str]:
    """Every outermost import, each on one line."""
    return [_joined(block[start:end]) for start, end in _top_imports(block, region)]


def add_imports(lines: list[str], wanted: list[str], used: set[str], region: Region) -> list[str]:
    """Add those that the new code uses and the file lacks, above the code that failed."""
    for text in (part for whole in wanted for part in _singly(whole, region)):
        names = _bound(text, region)
        if not names & used:
            continue
        spans = _top_imports(lines, region)
        present = [_joined(lines[start:end]) for start, end in spans]
        if any(text in _singly(old, region) for old in present):
            continue
        rival = next((i for i, old in enumerate(present) if _bound(old, region) == names), None)
        if rival is not None and not (text.startswith("import ") and region.is_python):
            if words([present[rival]]) != words([text]):
                lines = [*lines[: spans[rival][0]], text, *lines[spans[rival][1] :]]
            continue
        above = [end for start, end in spans if start < region.failing]
        at = above[-1] if above else _after_preamble(lines, region)
        lines = [*lines[:at], text, *lines[at:]]
    return lines


def words(lines: list[str]) -> set[str]:
    return set(re.findall(r"[\w$]+", "\n".join(lines)))


def _joined(lines: list[str]) -> str:
    code = (re.sub(r"(?:^|\s)(?:#|//).*", "", line).strip() for line in lines)
    return " ".join(line.removesuffix("\\") for line in code)


def _statements(lines: list[str], region: Region) -> Iterator[tuple[int, int]]:
    """Each outermost statement, without the comments and blank lines after it."""
    levels = depths(lines, region.is_python)
    starts = [
        at
        for at, depth in enumerate(levels)
        if depth is not None and depth <= 0 and not lines[at].lstrip().startswith(("}", ")", "]"))
    ]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        while end - 1 > start and lines[end - 1].strip()[:1] in ("", "#", "/", "*"):
            end -= 1
        yield start, end


def _top_imports(lines: list[str], region: Region) -> list[tuple[int, int]]:
    return [span for span in _statements(lines, region) if is_import(lines[span[0]], region)]


def _after_preamble(lines: list[str], region: Region) -> int:
    """Below the shebang, the licence, the docstring or "use strict"."""
    for start, end in _statements(lines, region):
        return end if re.match(r"[ru]?[\"']", lines[start]) else _above_remarks(lines, start)
    return 0


def _above_remarks(lines: list[str], at: int) -> int:
    """A comment that touches a statement belongs to it, unless it opens the file."""
    top = at
    while top and lines[top - 1].strip():
        top -= 1
    return top or at


def _singly(text: str, region: Region) -> list[str]:
    """An import as one statement for each name."""
    if not region.is_python:
        return [text.strip()]
    try:
        node = ast.parse(text.strip()).body[0]
    except (SyntaxError, ValueError, IndexError):
        return []
    if isinstance(node, ast.ImportFrom):
        return [ast.unparse(ast.ImportFrom(node.module, [a], node.level)) for a in node.names]
    return [ast.unparse(ast.Import([a])) for a in node.names] if type(node) is ast.Import else []


def _bound(text: str, region: Region) -> set[str]:
    if region.is_python:
        return {part.split()[-1].partition(".")[0] for part in _singly(text, region)}
    return words([re.split(r"=|\bfrom\b", text)[0]]) - _NOISE
