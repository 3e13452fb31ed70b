"""Judging a draft before it touches a file. The judge is code, never the model that drafted."""

from collections.abc import Iterator

from mendd.base.redact import MARK
from mendd.code.encoding import MAX_SOURCE
from mendd.crash.model import Crash
from mendd.draft.checks import javascript, python
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.size import too_large
from mendd.draft.types import Draft, language_of

__all__ = ["Finding", "check"]


def check(draft: Draft, crash: Crash) -> Finding:
    """Refuse what cannot be a fix, and leave risky calls to a person. May take seconds.

    A pass does not say that the draft is right: whether it is a repair is judged elsewhere.
    """
    found = Finding("pass", "it passed the checks")
    try:
        for objection in _objections(draft, crash):
            if objection.verdict == "refuse":
                return objection
            if found.verdict == "pass":
                found = objection
    except (RecursionError, MemoryError):
        return refuse("the code is nested too deeply to check")
    return found


def _objections(draft: Draft, crash: Crash) -> Iterator[Finding]:
    if max(len(draft.before), len(draft.after)) > MAX_SOURCE:
        yield refuse(f"the file is too large to check: the limit is {MAX_SOURCE:,} characters")
    if draft.after.count(MARK) > draft.before.count(MARK):
        yield refuse(f"it writes {MARK}, the stand-in for a secret, into the file")
    yield from too_large(draft.before, draft.after)
    language = language_of(draft.file, crash.runtime)
    if language == "python":
        yield from python.objections(draft, crash)
    elif language == "javascript":
        yield from javascript.objections(draft, crash)
    else:
        yield refuse(f"{draft.file} cannot be checked: only Python and JavaScript can")
