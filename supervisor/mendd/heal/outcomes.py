"""After the write gate: keeping and learning, or letting go; and taking a kept fix back."""

import ast
import asyncio
import contextlib
import os
import pwd
import time
from typing import Literal

from mendd.code import diffs
from mendd.code.syntax import parse
from mendd.errors import MenddError
from mendd.heal import blame, leads, neighbours, witness, write_gate
from mendd.heal.desk import Case
from mendd.heal.trial import Trial
from mendd.heal.write_gate import Result
from mendd.store.incident import Attempt, Outcome, Step
from mendd.store.precedent import Precedent

_EDITED = "the file was edited during its trial"


async def keep(trial: Trial, result: Result) -> Result:
    """Returns another result if the fix turns out not to be ours to keep."""
    case, attempt = trial.case, trial.attempt
    unfinished = case.spec.is_job and trial.unit.state.alive and trial.unit.state.run == trial.run
    evidence = "" if unfinished else write_gate.evidence(case, attempt)
    lessons = await lessons_of(case, attempt, evidence)
    if not trial.intact():
        return Result("interrupted", _EDITED)
    shares = case.incident.shares if trial.by_person else None
    if trial.by_person and not (lessons or evidence or shares):
        _unrelated_edit(trial)
        return result
    if shares:
        reason = f"the fix for incident {shares} mended it too: {result.reason}"
    else:
        reason = f"{'a person' if trial.by_person else 'mendd'} mended it: {result.reason}"
    if not evidence and not shares:
        reason += f". That is not yet proof; `mendd confirm {case.id}` vouches for it"
    with case.journal.store.transaction():
        kept = case.journal.revise(attempt, outcome="kept", exposed=False, reason=result.reason)
        case.update(
            state="closed" if trial.by_person else "healed",
            resolution="person" if trial.by_person and not shares else "mended",
            reason=reason,
            proven=bool(evidence),
            evidence=evidence,
            ended_at=time.time(),
            window_ends_at=None,
        )
        learned = _learn(case, kept, lessons) if evidence else []
        for file, (before, after) in () if trial.by_person else attempt.files.items():
            neighbours.rebase(case.desk, attempt, file, before, after)
    trial.attempt = kept  # only now that it is committed may the trial end without restoring
    case.say("healed", reason)
    _announce(case, kept, learned, proven=bool(evidence))
    case.tell("healed", reason, f"diff {case.id}")
    return result


async def prove(case: Case, attempt: Attempt, evidence: str) -> None:
    """Evidence has come for a fix that was kept without any."""
    lessons = await lessons_of(case, attempt, evidence)
    if case.journal.reread(attempt).outcome != "kept" or case.incident.proven:
        return
    with case.journal.store.transaction():
        case.update(proven=True, evidence=evidence, reason=f"mended, and now proven: {evidence}")
        learned = _learn(case, attempt, lessons)
    case.say("proven", f"the fix is proven: {evidence}")
    _announce(case, attempt, learned, proven=True)


def discard(trial: Trial, result: Result) -> str:
    """Write down why a trial did not hold, and return that. The trial's end restores the files."""
    case, attempt = trial.case, trial.attempt
    witness.dismiss(case, attempt)
    if result.verdict == "interrupted":
        case.say("interrupted", f"no verdict: {result.reason}")
        return _EDITED if attempt.exposed and not trial.intact() else ""
    if result.verdict == "stale":
        trial.revise(outcome="stale", reason=result.reason)
        return ""
    if trial.by_person:
        trial.revise(outcome="failed", reason=result.reason)
        case.say("failed", said := f"the edit did not hold, and is left as it is: {result.reason}")
        return said
    if attempt.exposed and result.verdict == "failed" and not trial.intact():
        trial.revise(outcome="superseded", reason=result.reason)
        return _EDITED
    if result.verdict == "inconclusive":
        trial.revise(outcome="inconclusive", reason=result.reason)
        case.say("inconclusive", f"no verdict: {result.reason}")
        return f"no verdict on the fix: {result.reason}. `mendd approve {case.id}` tries it again"
    return _roll_back(trial, result)


def _roll_back(trial: Trial, result: Result) -> str:
    case, attempt, crash = trial.case, trial.attempt, result.crash
    uncovered = crash if crash and leads.is_next_in_chain(case, attempt, crash) else None
    goes_on = uncovered is not None and leads.local_verdict(case, uncovered).open
    with case.journal.store.transaction():
        outcome: Outcome = "extended" if goes_on else "rolled-back"
        trial.revise(outcome=outcome, reason=result.reason, uncovered=uncovered)
        case.update(state="healing", reason="the fix did not hold", window_ends_at=None)
        for id in () if goes_on else attempt.steps[-1].precedents:
            case.desk.precedents.record(id, won=False)
    said = f"the fix was rolled back: {result.reason}"
    if goes_on:
        case.say(
            "extended", f"the fix uncovered another crash that has a precedent: {result.reason}"
        )
    else:
        case.say("rolled-back", f"write gate failed: {result.reason}")
        case.desk.counsel.changed()
        case.tell("rolled-back", said, f"incidents {case.id}")
    return said


def withdraw(
    case: Case, attempt: Attempt, outcome: Literal["undone", "withdrawn"], why: str, by: str
) -> Attempt:
    """Forget what a kept fix taught, and reopen its incident. The caller restores the files."""
    with case.journal.store.transaction():
        for id in attempt.learned:
            case.desk.precedents.retract(id, why, by)
        for id in attempt.precedents:
            case.desk.precedents.record(id, won=False)
        exposed = attempt.drafter != "person"
        attempt = case.journal.revise(attempt, outcome=outcome, reason=why, exposed=exposed)
        case.update(resolution="", proven=None, evidence="", ended_at=None, shares=None)
        case.update(state="needs-human", reason=why)
    witness.dismiss(case, attempt)
    forgotten = f"; withdrew {', '.join(attempt.learned)}" if attempt.learned else ""
    case.say(outcome, why + forgotten)
    case.desk.on_learned()
    return attempt


async def lessons_of(case: Case, attempt: Attempt, evidence: str) -> list[Precedent]:
    from mendd.lessons.lesson import make_precedent

    memory, lessons, by_person = case.desk.config.memory, [], attempt.drafter == "person"
    for step in () if by_person and case.incident.shares else attempt.steps:
        with contextlib.suppress(
            MenddError
        ):  # nothing in it concerns the crash, or it is too large
            lesson = await asyncio.to_thread(
                make_precedent,
                step.crash,
                case.desk.text(step.before),
                case.desk.text(step.after),
                focus=by_person,
                author=_author(attempt, step),
                origin="person" if by_person else "healed",
                evidence=evidence,
                scope=memory.default_scope,
                project=memory.project,
                service=case.service,
                secrets=case.secrets,
            )
            lessons.append(lesson)
    return [lesson for lesson in lessons if _silences(lesson.after) <= _silences(lesson.before)]


def _silences(code: str) -> int:
    """Its `except: pass` clauses. A person may write one, but it is nothing to learn from."""
    nodes = ast.walk(tree) if (tree := parse(code)) else ()
    handlers = (node.body for node in nodes if isinstance(node, ast.ExceptHandler))
    return sum(ast.unparse(body[0]) in ("pass", "...") and len(body) == 1 for body in handlers)


def _author(attempt: Attempt, step: Step) -> str:
    with contextlib.suppress(OSError, KeyError):
        if step.drafter == "person":
            owner = os.stat(os.path.join(attempt.root, step.file)).st_uid
            return f"a person ({pwd.getpwuid(owner).pw_name})"
    return step.drafter


def _learn(case: Case, attempt: Attempt, lessons: list[Precedent]) -> list[str]:
    for id in attempt.precedents:
        case.desk.precedents.record(id, won=True)
    learned = [lesson.id for lesson in lessons if case.desk.precedents.add(lesson)]
    case.journal.revise(attempt, learned=tuple(learned))
    return learned


def _announce(case: Case, attempt: Attempt, learned: list[str], *, proven: bool) -> None:
    if proven:
        witness.dismiss(case, attempt)
    if learned:
        case.say("learned", f"learned {', '.join(learned)}")
    case.desk.on_learned()


def _unrelated_edit(trial: Trial) -> None:
    """A rare crash is not mended just because the service outlived an edit somewhere else."""
    case, incident = trial.case, trial.case.incident
    crash, sources = incident.crash, dict(incident.sources)
    for file, (before, after) in trial.attempt.files.items():
        changes = diffs.hunks(case.desk.text(before), case.desk.text(after))
        if moved := blame.follow(crash, file, changes):
            crash, sources[file] = moved, after
    witness.dismiss(case, trial.attempt)
    with case.journal.store.transaction():
        trial.revise(outcome="failed", reason="nothing in the edit concerns the crash")
        case.update(crash=crash, sources=sources, spent=(), state="healing", window_ends_at=None)
    case.say("edited", "the edit held, but nothing in it concerns the crash")
