"""Replay, made wider or narrower for one precedent by what consolidation has learned."""

import contextlib

from mendd.code.encoding import MAX_SOURCE
from mendd.code.source import source_of
from mendd.crash.model import Crash
from mendd.draft.replay import Unfit, derive, find, rewrite, variants
from mendd.draft.replay.drafter import replayed
from mendd.draft.types import Declined, Draft, Site
from mendd.store.precedent import Precedent, Tuning
from mendd.store.ranking import failing_line, shape_of


def replay_tuned(site: Site, precedent: Precedent, tuning: Tuning) -> list[Draft] | Declined:
    """The few ways in which the precedent could fit, with the likeliest first."""
    if avoids(tuning, site.crash):
        return Declined("its fix has misfired on a line like this one")
    result = variants(site, precedent)
    if tuning.by_shape and (isinstance(result, Declined) or all(each.guess for each in result)):
        objection = result.reason if isinstance(result, Declined) else "it does not otherwise fit"
        with contextlib.suppress(Unfit, SyntaxError, ValueError, RecursionError, MemoryError):
            if draft := _by_shape(site, precedent, objection):
                return [draft]
    return result


def avoids(tuning: Tuning, crash: Crash) -> bool:
    line = failing_line(crash)
    return line in tuning.not_lines or shape_of(line) in tuning.not_shapes


def _by_shape(site: Site, precedent: Precedent, objection: str) -> Draft | None:
    """Whatever has the pattern's shape on the failing line. It is always a choice."""
    crash, file = site.crash, site.crash.file or ""
    text = site.sources.get(file, "")
    if not crash.line or crash.runtime != "python" or len(text) > MAX_SOURCE:
        return None
    source = source_of(text, file)
    if [line.strip() for line in source.lines[crash.line - 1 : crash.line]] != [
        failing_line(crash)
    ]:
        return None
    on_line = [
        node for node in source.around_line(crash.line) if getattr(node, "lineno", 0) == crash.line
    ]
    for pattern in derive(precedent):
        if matches := find(pattern, source, on_line):
            note = f"In the precedent, {pattern.summary}. Replayed by its wider variant."
            doubt = f"it matches by shape alone, though {objection}"
            return replayed(site, precedent, file, rewrite(source, matches), note, doubt)
    return None
