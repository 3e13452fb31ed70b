"""The imports that a model is shown, and those of its answer that belong at the top of the file."""

import contextlib
import re
from collections.abc import Iterator

from mendd.code.edits import Editor, Unfit
from mendd.code.imports import add_import, replace_import
from mendd.code.source import Import, Source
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
    needed = [text for text in wanted if _bound(text, region) & used]
    if not region.is_python:
        for text in needed:
            lines = _with_javascript_import(lines, text.strip(), region)
        return lines
    text = "\n".join(lines)
    if not needed or not (source := Source.of_any(text.removeprefix("\ufeff"))).tree.body:
        return lines
    editor = Editor(source)
    top = {a: each for a, each in source.imports.items() if source.statement(a) in source.tree.body}
    above = [s for s in map(source.statement, top) if s.lineno <= region.failing]
    for new in dict.fromkeys(each for text in needed for each in _python_imports(text)):
        if new.local not in used or new in top.values():
            continue
        rival = next((alias for alias, old in top.items() if old.local == new.local), None)
        with contextlib.suppress(Unfit):  # The checks then find the name undefined.
            if rival and (new.name or new.alias):
                replace_import(editor, rival, new)
            else:
                add_import(editor, new, above[-1] if above else None)
    return (text[: len(text) - len(source.text)] + editor.result()).split("\n")


def _with_javascript_import(lines: list[str], text: str, region: Region) -> list[str]:
    spans = _top_imports(lines, region)
    for start, end in spans:
        if _bound(old := _joined(lines[start:end]), region) == _bound(text, region):
            return lines if words([old]) == words([text]) else [*lines[:start], text, *lines[end:]]
    above = [end for start, end in spans if start < region.failing]
    at = above[-1] if above else _after_preamble(lines, region)
    return [*lines[:at], text, *lines[at:]]


def _after_preamble(lines: list[str], region: Region) -> int:
    """Below the shebang, the licence or "use strict", and above the first statement's comment."""
    start, end = next(_statements(lines, region), (0, 0))
    if end and lines[start].startswith(("'", '"')):
        return end
    return next((at for at in range(start, 0, -1) if not lines[at - 1].strip()), start)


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


def _python_imports(text: str) -> list[Import]:
    return [*Source.of_any(text.strip()).imports.values()]


def _bound(text: str, region: Region) -> set[str]:
    if region.is_python:
        return {each.local for each in _python_imports(text)}
    return words([re.split(r"=|\bfrom\b", text)[0]]) - _NOISE
