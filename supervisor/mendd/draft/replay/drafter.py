"""Replay from end to end: derive the patterns, bind them at the crash, and rewrite the file."""

import ast
from collections.abc import Collection, Sequence
from functools import cache

from mendd.code.edits import Editor, Unfit
from mendd.code.encoding import MAX_SOURCE
from mendd.code.imports import drop_orphans
from mendd.code.source import Source, source_of
from mendd.crash.model import Frame
from mendd.draft.replay.derive import derive
from mendd.draft.replay.missing import mend_missing
from mendd.draft.replay.pattern import Match, Pattern, check_count
from mendd.draft.replay.placed import PlacedFault, faults, shows
from mendd.draft.replay.same_fault import check_message
from mendd.draft.replay.syntax_errors import respell, used_elsewhere
from mendd.draft.types import Declined, Draft, Site
from mendd.store.precedent import Precedent

_STALE = "the line that crashed is not in the file as it is"
_BOM = "\ufeff"


def replay(site: Site, precedent: Precedent) -> Draft | Declined:
    """The precedent's fix, carried over to a new crash."""
    if {site.crash.runtime, precedent.crash.runtime} != {"python"}:
        return Declined("replay reads only Python")
    if max(map(len, (precedent.before, precedent.after, *site.sources.values()))) > MAX_SOURCE:
        return Declined(f"a file is longer than replay's limit of {MAX_SOURCE:,} characters")
    try:
        unparsed = site.crash.type == precedent.crash.type == "SyntaxError"
        return (_respelt if unparsed else _replay)(site, precedent)
    except Unfit as unfit:
        return Declined(str(unfit))
    except (SyntaxError, ValueError) as error:
        return Declined(f"the code cannot be parsed: {error}")
    except (RecursionError, MemoryError):
        return Declined("the code is nested too deeply to be read")


def _respelt(site: Site, precedent: Precedent) -> Draft:
    file, frame = site.crash.file or "", site.crash.culprit
    before = site.sources.get(file, "")
    text = before.removeprefix(_BOM)
    if not frame or not any(shows(frame, line) for line in text.split("\n")):
        raise Unfit(_STALE)
    summary, after, new_name = respell(precedent.before, precedent.after, text)
    mended = _compiled(after, file, "the file would still not compile")
    if after == text:
        raise Unfit(f"the code that failed is not like the precedent's, where {summary}")
    return Draft(
        drafter="replay",
        file=file,
        before=before,
        after=_BOM * before.startswith(_BOM) + after,
        precedents=(precedent.id,),
        note=f"In the precedent, {summary}.",
        doubt=used_elsewhere(mended, *new_name) if new_name else "",
    )


def _replay(site: Site, precedent: Precedent) -> Draft:
    patterns = derive(precedent)
    if not patterns:
        raise Unfit("the precedent's change cannot be tied to the line that crashed")

    @cache
    def read(file: str) -> Source:
        return source_of(site.sources[file], file)

    def locate(frame: Frame) -> tuple[Source, int] | None:
        if frame.file not in site.sources or not frame.line:
            return None
        line = read(frame.file).lines[frame.line - 1 : frame.line]
        agrees = line and (not frame.source or shows(frame, line[0]))
        return (read(frame.file), frame.line) if agrees else None

    reasons: list[tuple[bool, int, str]] = []
    for fault in faults(site.crash, locate):
        try:
            if fault.is_level_with(patterns[0].fault):
                return _draft(site, precedent, patterns, fault)
        except Unfit as unfit:
            reasons.append((fault.type != patterns[0].fault.type, len(reasons), str(unfit)))
    raise Unfit(min(reasons)[2] if reasons else _STALE)


def _draft(site: Site, precedent: Precedent, patterns: list[Pattern], fault: PlacedFault) -> Draft:
    matches = _bind(patterns, fault)
    source = matches[0].source
    broken = {fault.missing(node) for node in fault.suspects if node in source.imports}
    before = site.sources[source.file]
    places = len({match.node for match in matches})
    summary = "; ".join(dict.fromkeys(pattern.summary for pattern in patterns[:3]))
    return Draft(
        drafter="replay",
        file=source.file,
        before=before,
        after=_BOM * before.startswith(_BOM) + rewrite(source, matches, broken),
        precedents=(precedent.id,),
        note=f"In the precedent, {summary}. Replayed in {places} place{'s' * (places > 1)}.",
        doubt=next((match.doubt for match in matches if match.doubt), patterns[0].caveat),
    )


def _bind(patterns: Sequence[Pattern], fault: PlacedFault) -> list[Match]:
    """The matches for the one suspect that the precedent fits."""
    found: list[list[Match]] = []
    reason = f"the code that failed is not like the precedent's, where {patterns[0].summary}"
    for node in fault.suspects[:50]:
        try:
            found += filter(None, [_bind_at(patterns, fault, node)])
        except Unfit as unfit:
            reason = str(unfit)
    if not found:
        raise Unfit(reason)
    changes = {frozenset(match.node for match in matches) for matches in found}
    if len(changes) > 1 and not all(map(fault.missing, fault.suspects)):
        raise Unfit("the log does not show which part of the line failed")
    return found[0]


def _bind_at(patterns: Sequence[Pattern], fault: PlacedFault, node: ast.AST) -> list[Match]:
    if fault.missing(node) and (matches := mend_missing(patterns, fault, node)):
        return matches
    for pattern in patterns:
        lesson = pattern.fault
        if pattern.certain and lesson.missing(lesson.suspects[0]):
            continue
        doubt = check_message(lesson, fault)
        if matches := pattern.at_crash(fault, node):
            return [matches[0].doubting(doubt), *matches[1:]]
    return []


def rewrite(source: Source, matches: Sequence[Match], broken: Collection[str] = ()) -> str:
    """The file's text with the matches mended and its imports in step. Raises Unfit.

    `broken` holds the dotted names that can no longer be imported.
    """
    unique = {match.node: match for match in reversed(matches)}.values()
    check_count(unique)
    editor = Editor(source)
    editor.broken = set(broken)
    # Inner code first, so that outer code is rewritten with the mended text inside it.
    for match in sorted(unique, key=lambda m: (source.end(m.node), -source.start(m.node))):
        match.write(editor)
    after = _compiled(editor.result(), source.file, "the precedent's change is not valid here")
    text = drop_orphans(source, after, editor.broken)
    if text == source.text:
        raise Unfit("the code already is as the precedent's fix left it")
    return text if source.text.endswith("\n") else text.removesuffix("\n")


def _compiled(text: str, file: str, problem: str) -> Source:
    try:
        source = source_of(text, file)
    except SyntaxError as error:
        raise Unfit(f"{problem}: {error.msg} (line {error.lineno})") from error
    if source.flaw:
        raise Unfit(f"{problem}: {source.flaw}")
    return source
