"""A lesson learned twice becomes a rule, if a check can be found for it and proven."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from mendd.base.text import one_line
from mendd.code.stdlib import moved_members
from mendd.config.problems import Invalid
from mendd.crash.fault import fault_of
from mendd.crash.kinds import FAMILY, kinds_of
from mendd.draft.replay import Pattern, Unfit, derive
from mendd.draft.replay.guards import Guard
from mendd.draft.replay.moves import Move
from mendd.learn.rules.check import example_hits
from mendd.learn.rules.evidence import Evidence
from mendd.learn.rules.regexes import JAVASCRIPT
from mendd.learn.rules.rule import Example, Written
from mendd.learn.rules.shapes import Detail, is_specific, shape_of, shared, text_of
from mendd.store.incident import digest
from mendd.store.precedent import Precedent

MOST_FIXES = 50  # that one rule is made from
MOST_EXAMPLES = 5
_LONGEST_EXAMPLE = 20_000  # characters
_OF_VALUES = ("KeyError", "IndexError", "ZeroDivisionError")


class Learned(NamedTuple):
    rule: Written
    evidence: Sequence[Evidence]


class _Fix(NamedTuple):
    seen: Evidence
    lesson: Precedent
    change: Pattern | None  # None outside Python
    missing: str  # the name that does not exist, if that was the fault


def promote(evidence: Sequence[Evidence]) -> dict[str, Learned]:
    """By id, which follows from the kind of fix, so that more evidence keeps the same id."""
    groups = defaultdict(list)
    for fix in filter(None, map(_read, evidence)):
        groups[_kind_of(fix)].append(fix)
    found = {kind: _from_fixes(fixes[:MOST_FIXES]) for kind, fixes in groups.items()}
    found |= dict(_from_corrections(evidence))
    return {rule_id(*kind): learned for kind, learned in found.items() if learned}


def rule_id(name: str, *more: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40].strip("-") or "rule"
    return f"{slug}-{digest(repr((name, *more)).encode())[:4]}"


def _read(seen: Evidence) -> _Fix | None:
    if not (lesson := seen.lesson) or not kinds_of(lesson.crash):
        return None
    if lesson.crash.runtime == "node":
        said = fault_of(lesson.crash)
        missing = f"{said.owner}.{said.name}"
        is_plain = said.family == "member" and re.fullmatch(r"[\w$.]+\.[\w$]+", missing)
        return _Fix(seen, lesson, None, missing) if is_plain else None
    try:
        change, *_ = derive(lesson)
    except (SyntaxError, ValueError, RecursionError, Unfit):  # also where it derives nothing
        return None
    fault = change.fault
    if fault.depth or not fault.suspects:
        return None
    return _Fix(seen, lesson, change, fault.missing(fault.suspects[0]))


def _kind_of(fix: _Fix) -> tuple[str, ...]:
    if fix.missing:
        move = _move_of(fix)
        return (
            ("{} moved to {}".format(*move),) if move else (fix.missing.removeprefix("builtins."),)
        )
    keys = [kind.key.partition(":")[2] for kind in kinds_of(fix.lesson.crash)]
    keys = [key for key in keys if not key.startswith(FAMILY)] or keys
    key = next((key for key in keys if "-named:" in key), keys[-1])
    # There are many ways to cope with a bad value, and all are one lesson.
    copes = fix.lesson.crash.type in _OF_VALUES or key == "none-member"
    name = {"key": "missing key"}.get(key, key.removeprefix("error:").replace("-named", ""))
    return name, "copes" if copes or isinstance(fix.change, Guard) else "rewrites"


def _move_of(fix: _Fix) -> tuple[str, str] | None:
    """The two modules, if a member went from one to the other under its own name."""
    if not isinstance(fix.change, Move) or fix.change.old != fix.missing:
        return None
    (old, _, name), (new, _, same) = fix.change.old.rpartition("."), fix.change.new.rpartition(".")
    return (old, new) if name == same and old not in ("", "builtins", new) else None


def _from_fixes(fixes: list[_Fix]) -> Learned | None:
    if not _in_two_places(fixes):
        return None
    tried = [(check, [fix for fix in fixes if _proves(check, fix)]) for check in _checks(fixes)]
    check, proven = max(tried, key=lambda pair: len(pair[1]), default=(None, []))
    if not check or not _in_two_places(proven):
        return None
    if len(proven) < len(fixes):  # a fix that disagrees must not shape the check either
        return _from_fixes(proven)
    return Learned(_described(check, proven), [fix.seen for fix in proven])


def _in_two_places(fixes: Sequence[_Fix]) -> bool:
    """Neither a shared file, nor one file deployed to a new folder, is a second place."""
    by_path, by_service = set(), set()
    for seen, lesson, *_ in fixes:
        line = lesson.crash.culprit.source if lesson.crash.culprit else ""
        by_path.add((seen.path, seen.function, line))
        by_service.add((seen.service, lesson.crash.file, seen.function, line))
    return min(len(by_path), len(by_service)) > 1


def _checks(fixes: list[_Fix]) -> Iterator[Written]:
    """The widest first."""
    names, first = sorted({fix.missing for fix in fixes}), fixes[0]
    if not first.change:
        regex = rf"(?<![\w$.]){re.escape(first.missing)}\s*\("
        yield Written(what="", regex=regex, suffixes=JAVASCRIPT)
        return
    check = Written(what="", raises=first.change.fault.type)
    if first.missing:
        yield replace(check, pattern=(*names, *_moved_too(first, names)))
        return
    for detail in get_args(Detail):
        if patterns := _patterns([fix.change for fix in fixes if fix.change], detail):
            yield replace(check, pattern=patterns)


def _moved_too(fix: _Fix, names: list[str]) -> list[str]:
    """Two members have gone the same way, and the standard library shows which others did."""
    old, new = _move_of(fix) or ("", "")
    return [name for name in moved_members(old, new) if name not in names] if names[1:] else []


def _patterns(changes: list[Pattern], detail: Detail) -> tuple[str, ...]:
    """Shapes merge for as long as they stay specific."""
    shapes: list[tuple[ast.AST, int]] = []
    fault = changes[0].fault
    for change in changes:
        node = getattr(change, "anchor", None)
        if not isinstance(node, ast.expr):
            continue
        shape = shape_of(change.fault, node, detail)
        for at, (known, count) in enumerate(shapes):
            if is_specific(both := shared(known, shape), fault):
                shapes[at] = (both, count + 1)
                break
        else:
            shapes += [(shape, 1)] if is_specific(shape, fault) else []
    # A variable's name means something only if two places chose it.
    return tuple(text_of(shape) for shape, count in shapes if count > 1 or detail != "named")


def _proves(check: Written, fix: _Fix) -> bool:
    try:
        before, after = (
            example_hits(check, text) for text in (fix.lesson.before, fix.lesson.after)
        )
    except Invalid:
        return False
    return bool(before) and not after


def _described(check: Written, fixes: list[_Fix]) -> Written:
    first, seen = fixes[0], [fix.seen for fix in fixes]
    shown = [f"`{text.removeprefix('builtins.')}`" for text in check.pattern or [first.missing]]
    subject = " or ".join(shown[:2]) + (f" (or {len(shown) - 2} more)" if shown[2:] else "")
    wrong = "does not exist" if first.missing else f"can raise {check.raises}"
    wrong = "is not defined" if check.raises == "NameError" else wrong
    ours = all(fix.lesson.scope == "service" for fix in fixes)
    how = first.change.summary if first.change else "see the examples"
    examples = [*dict.fromkeys(map(_example, fixes))]
    return replace(
        check,
        what=f"{subject} {wrong}",
        why=one_line(f"It crashed {_services(seen)} with {first.lesson.crash.headline}", 300),
        fix=f"As in incident {first.seen.incident}: {how}",
        services=tuple(sorted({each.service for each in seen})) if ours else (),
        incidents=tuple(dict.fromkeys(each.incident for each in seen)),
        precedents=tuple(dict.fromkeys(fix.lesson.id for fix in fixes)),
        examples=tuple([each for each in examples if each.bad] or examples)[:MOST_EXAMPLES],
    )


def _example(fix: _Fix) -> Example:
    crash = fix.lesson.crash
    error = one_line(crash.headline, 500)
    if len(fix.lesson.before + fix.lesson.after) >= _LONGEST_EXAMPLE:
        return Example(error=error)
    return Example(error=error, line=crash.line or 0, bad=fix.lesson.before, good=fix.lesson.after)


def _from_corrections(evidence: Sequence[Evidence]) -> Iterator[tuple[tuple[str, ...], Learned]]:
    """A change that was wrong twice. Only people's word carries that to other services."""
    groups = defaultdict(list)
    for each in evidence:
        groups[each.added].append(each)
    for added, group in groups.items():
        right_in = {each.service for each in group if each.lesson}
        wrong = [each for each in group if each.correction and each.service not in right_in]
        if not added or len(wrong) < 2:
            continue
        told = [each.correction for each in wrong if each.correction]
        everywhere = not right_in and sum(bool(each.by) for each in told) > 1
        reasons = dict.fromkeys(f"{c.event}: {c.reason}".removesuffix(": ") for c in told[:5])
        rule = Written(
            what=f"A fix must not add `{one_line(added)}`",
            why=one_line(f"In {_services(wrong)}, such fixes were {'; '.join(reasons)}", 600),
            fix="Mend the fault another way",
            pattern=(added,),
            applies_to="drafts",
            services=() if everywhere else tuple(sorted({each.service for each in wrong})),
            incidents=tuple(dict.fromkeys(each.incident for each in wrong)),
        )
        yield ("drafts", added), Learned(rule, wrong)


def _services(evidence: Sequence[Evidence]) -> str:
    *others, last = dict.fromkeys(each.service for each in evidence)
    return f"{', '.join(others)} and {last}" if others else last
