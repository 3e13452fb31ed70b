"""From a model's answer to the patched file. Pure: the answer's prose goes no further."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

from mendd.base.redact import MARK
from mendd.code.javascript import tokens
from mendd.code.source import Source
from mendd.code.syntax import line_span, parse
from mendd.draft.model.blocks import code_blocks, trimmed
from mendd.draft.model.imports import add_imports, imports_in, is_import, split_imports, words
from mendd.draft.model.layout import refit
from mendd.draft.model.placing import Splice, addressed_by, is_diff, likeness, place, place_diff
from mendd.draft.model.region import Region
from mendd.draft.types import Declined

MAX_ANSWER = 300_000
MAX_BLOCKS = 12

_STAND_IN = re.compile(rf"{MARK}\d+_")
_ELISION = re.compile(
    r"(?:#|//) ?(?:\.\.\.|…|\(?(?:the )?rest of|existing code|same as before)|\.\.\.$",
    re.IGNORECASE,
)
_NO_CODE = Declined("the answer has no complete block of code for this crash")
_NO_CHANGE = Declined("the answer changes nothing")


def read_answer(
    answer: str, regions: Sequence[Region], examples: Sequence[str] = ()
) -> tuple[str, str] | Declined:
    """The file that it changes, and that file's whole new text with its secrets back in place.

    `regions` is the code at the crash and then its callers. `examples` is the code that the model
    was shown to follow.
    """
    if len(answer) > MAX_ANSWER:
        return Declined(f"the answer is longer than {MAX_ANSWER:,} characters")
    known = [line for region in regions for line in region.lines]
    blocks = [block for block in islice(code_blocks(answer, known), MAX_BLOCKS) if block]
    splits = [split_imports(block, regions[0]) for block in blocks]
    loose = [text for imports, rest in splits if not trimmed(rest) for text in imports]
    addressed = [(block, *addressed_by(block, regions)) for block in blocks]
    why, changed, lines = _NO_CODE, None, list[str]()
    for at, shown in enumerate(regions):
        # After a fix, a few lines that only resemble a caller are an example of its use.
        own = [block for block, to, sure in addressed if at in to and (sure or not changed)]
        region = shown.within(lines) if changed and changed.file == shown.file else shown
        if not own or not region:
            continue
        version = _best_version(own, loose, region)
        if version in (_NO_CODE, _NO_CHANGE):
            why = _NO_CHANGE if version == _NO_CHANGE else why
        elif isinstance(version, Declined):
            return version
        elif changed and changed.file != region.file:
            return Declined("the answer changes more than one file")
        else:
            changed, lines = region, version
    if not changed:
        return why
    text = _with_secrets("\n".join(_with_forgotten_imports(lines, examples, changed)), changed)
    return text if isinstance(text, Declined) else (changed.file, text)


def _best_version(
    blocks: list[list[str]], loose: list[str], region: Region
) -> list[str] | Declined:
    why, versions = _NO_CODE, []
    for block in blocks:
        version = _version(block, loose, region)
        if isinstance(version, Declined):
            why = version
        elif version:
            versions.append(version)
    # Where a model quotes a line and then gives the whole, the whole is meant; then the later one.
    return max(reversed(versions), key=lambda version: version[0])[1] if versions else why


def _version(
    block: list[str], loose: list[str], region: Region
) -> tuple[bool, list[str]] | Declined | None:
    """The file as one block would have it, and whether the block covers most of the region."""
    imports: list[str] = []
    if is_diff(block):
        imports = [line[1:] for line in block if line[0:1] == "+" and is_import(line[1:], region)]
        splices = place_diff(block, region)
    else:
        if not _failed_at_import(region):
            imports = imports_in(block, region)
            leading, block = split_imports(block, region)
            imports += leading
        block = trimmed(block)
        splices = [splice] if block and (splice := place(block, region)) else []
    splices.sort()
    if not splices or any(one.end > other.start for one, other in pairwise(splices)):
        return None
    written = [line for splice in splices for line in splice.lines]
    known = {line.strip() for line in region.lines}
    if any(_ELISION.match(line.strip()) and line.strip() not in known for line in written):
        return Declined("the answer leaves part of the code out")
    for keep in (True, False):
        lines = _applied(splices, region, keep)
        lines, helpers = _with_helpers(lines, block, written, region)
        lines = add_imports(lines, [*imports, *loose], words(written + helpers), region)
        if lines == region.lines:
            return _NO_CHANGE
        if _is_whole(lines, region):
            covered = likeness("\n".join(written), "\n".join(region.shown))
            return covered >= 0.6, lines
    return Declined("the answer's code is cut off or does not parse")


def _failed_at_import(region: Region) -> bool:
    return region.header is None and is_import(region.lines[region.failing].lstrip(), region)


def _applied(splices: list[Splice], region: Region, keep: bool) -> list[str]:
    lines = list(region.lines)
    for start, end, new in reversed(splices):
        lines[start:end] = refit(lines[start:end], new, region.is_python, keep=keep)
    return lines


def _with_helpers(
    lines: list[str], block: list[str], written: list[str], region: Region
) -> tuple[list[str], list[str]]:
    """Bring along the new functions and constants that a corrected function uses."""
    tree = parse("\n".join(block)) if region.is_python and region.header is not None else None
    missing = words(written) - words(region.lines)
    helpers: list[str] = []
    for node in tree.body if tree else ():
        match node:
            case ast.FunctionDef(name=name) | ast.Assign([ast.Name(id=name)]) if name in missing:
                if block[node.lineno - 1] not in written:
                    helpers += [*block[node.lineno - 1 : node.end_lineno], "", ""]
    if helpers and (file := parse("\n".join(region.lines))):
        owner = next(node for node in file.body if (node.end_lineno or 0) > region.failing)
        at = line_span(owner).start - 1
        return [*lines[:at], *helpers, *lines[at:]], helpers
    return lines, []


def _with_forgotten_imports(lines: list[str], examples: Sequence[str], region: Region) -> list[str]:
    """Small models copy an example's call, but not the import that it needs."""
    if not region.is_python or not examples:
        return lines
    missing = Source.of_any("\n".join(lines)).undefined
    offered = [text for example in examples for text in imports_in(example.split("\n"), region)]
    return add_imports(lines, offered, missing, region)


def _is_whole(lines: list[str], region: Region) -> bool:
    if region.is_python:
        return parse("\n".join(lines)) is not None
    count = Counter(token.text for token in tokens("\n".join(lines)))
    return all(count[left] == count[right] for left, right in ("()", "[]", "{}"))


def _with_secrets(text: str, region: Region) -> str | Declined:
    uses = Counter(_STAND_IN.findall(text))
    if any(uses[stand_in] > 1 for stand_in in region.hidden):
        return Declined("the answer copies a secret to another place")
    restored = _STAND_IN.sub(lambda found: region.hidden.get(found[0], found[0]), text)
    if any(not uses[stand_in] for stand_in in region.hidden):
        return Declined("the answer drops or alters a secret")
    return restored
