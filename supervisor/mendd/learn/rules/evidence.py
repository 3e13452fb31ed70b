"""What the journal's kept and corrected fixes have to show for a rule."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mendd.code.encoding import decode
from mendd.code.source import Source
from mendd.errors import MenddError
from mendd.learn.corrections import MISTAKES, Correction, correction_of
from mendd.learn.rules.shapes import added_by
from mendd.lessons.lesson import make_precedent
from mendd.store.incident import Attempt, Step
from mendd.store.journal import Journal
from mendd.store.precedent import Precedent
from mendd.store.precedents import Precedents
from mendd.store.rules import RuleRecords


class Evidence(Struct, frozen=True, kw_only=True):
    """One step of a fix. These are stored: add fields, never change one."""

    incident: int
    service: str
    path: str
    function: str = ""
    added: str = ""  # a pattern for what it brought in
    lesson: Precedent | None = None  # if it was kept
    correction: Correction | None = None  # if it was mendd's mistake


def gather(journal: Journal, secrets: Sequence[str]) -> list[Evidence]:
    """That which still stands: a fix counts once proven, and until it is undone or retracted."""
    precedents, found = Precedents(journal.store), []
    for attempt in journal.with_outcome("kept", *MISTAKES):
        if attempt.outcome != "kept":
            found += _noted(journal, attempt, secrets) if not attempt.by_person else []
            continue
        incident = journal.incident(attempt.incident)
        if not incident.proven or (incident.changed_by and attempt.by_person):
            continue
        for each in _noted(journal, attempt, secrets):
            if each.lesson and not precedents.tombstone(each.lesson.id):
                now = precedents.get(each.lesson.id) or each.lesson
                found.append(replace(each, lesson=replace(each.lesson, scope=now.scope)))
    return found


def _noted(journal: Journal, attempt: Attempt, secrets: Sequence[str]) -> list[Evidence]:
    records = RuleRecords(journal.store)
    key = attempt.incident, attempt.number, attempt.outcome == "kept"
    if (doc := records.evidence(*key)) is None:
        doc = msgspec.json.encode(list(_evidence_in(journal, attempt, secrets)))
        records.note_evidence(*key, doc)
    return msgspec.json.decode(doc, type=list[Evidence])


def _evidence_in(journal: Journal, attempt: Attempt, secrets: Sequence[str]) -> Iterator[Evidence]:
    kept, service = attempt.outcome == "kept", journal.incident(attempt.incident).service
    for step in attempt.steps if kept else attempt.steps[-1:]:
        with contextlib.suppress(MenddError, ValueError):  # Its files are gone, or teach nothing.
            before, after = (decode(journal.blob(key)) for key in (step.before, step.after))
            python = step.crash.runtime == "python"
            line = step.crash.line if step.crash.file == step.file else None
            yield Evidence(
                incident=attempt.incident,
                service=service,
                path=os.path.join(attempt.root, step.file),
                function=Source.of_any(before, python=python).function_at((line or 0) - 1),
                added=added_by(before, after) if python else "",
                lesson=_lesson(journal, attempt, step, (before, after), secrets) if kept else None,
                correction=None if kept else correction_of(journal, attempt),
            )


def _lesson(
    journal: Journal, attempt: Attempt, step: Step, texts: tuple[str, str], secrets: Sequence[str]
) -> Precedent:
    """An attempt names only the precedents that were new. A known one is found by its content."""
    if len(attempt.learned) == len(attempt.steps):
        id = attempt.learned[attempt.steps.index(step)]
        if lesson := Precedents(journal.store).get(id):
            return lesson
    return make_precedent(
        step.crash,
        *texts,
        focus=step.may_hold_more,
        author=step.drafter,
        origin="healed",
        evidence="",
        scope="project",
        project="",
        service="",
        secrets=secrets,
    )
