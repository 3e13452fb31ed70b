"""For a fix that has held: its evidence, and the precedents that it would make."""

import contextlib
import glob
import os
import pwd
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from mendd.base.clock import clock_time
from mendd.base.worker import WorkerFailed, Workers
from mendd.code import diffs
from mendd.config.model import Memory
from mendd.errors import MenddError
from mendd.heal import blame, events
from mendd.heal.case import Case
from mendd.heal.evidence import evidence
from mendd.heal.trial import Trial
from mendd.store.incident import Attempt, Step
from mendd.store.precedent import Precedent

_NAME = re.compile(r"""["'\s=]([\w*./-]{2,200})(?=["'\s])""")
_MOST_PATHS = 5000  # looked at, to tell whether a service's input has changed


async def weigh(trial: Trial, held: events.Held, memory: Memory, workers: Workers) -> events.Event:
    case, state = trial.case, trial.unit.state
    incident, attempt = case.incident, case.attempt
    is_rare = incident.survived or incident.held_since or incident.lasted >= case.spec.window
    if attempt.unrelated and is_rare:
        return _beside_the_point(case)  # A rare crash is not mended by outliving some edit.
    if case.spec.is_job and state.alive and state.run == trial.run:
        return held  # It is judged again when this run ends.
    try:
        proof = await evidence_for(case, workers)
        return events.Held(held.reason, proof, await lessons(case, proof, memory, workers))
    except WorkerFailed as error:
        case.say("problem", f"nothing could be learned from the fix: {error}")
        return held


async def evidence_for(case: Case, workers: Workers) -> str:
    incident, attempt, spec = case.incident, case.attempt, case.spec
    proof = evidence(incident, spec)
    if proof == evidence(incident, spec, inputs_changed=True) or not attempt.trial:
        return proof
    applied = clock_time(attempt.trial.applied)
    texts = [f" {spec.command} {spec.env} ", *map(case.text, incident.sources.values())]
    code = [case.tree.path(file) for file in incident.sources]
    changed = await workers.call(
        _inputs_changed, texts, incident.root, code, incident.last_seen_at, applied
    )
    return evidence(incident, spec, inputs_changed=changed)


async def lessons(
    case: Case, proof: str, memory: Memory, workers: Workers
) -> tuple[Precedent, ...]:
    """A precedent for each step of the latest attempt, but those that memory holds already."""
    attempt, found = case.attempt, dict[str, Precedent]()
    for step in attempt.steps if proof and not attempt.no_lesson else ():
        vouched = case.precedents.get(step.equivalent_to) if step.equivalent_to else None
        lesson = await workers.call(
            _lesson,
            step,
            case.text(step.before),
            case.text(step.after),
            focus=step.may_hold_more,
            author=_author(attempt, step),
            origin="person" if attempt.by_person else "healed",
            evidence=proof,
            meaning="choice" if step.choice else vouched.meaning if vouched else "",
            condition=vouched.condition if vouched else "",
            scope=memory.default_scope,
            project=memory.project,
            service=case.service,
            secrets=case.secrets,
        )
        found |= {lesson.id: lesson} if lesson else {}
    known = case.precedents
    return tuple(each for id, each in found.items() if not (known.get(id) or known.tombstone(id)))


def _lesson(step: Step, before: str, after: str, **details: Any) -> Precedent | None:
    from mendd.lessons.lesson import make_precedent

    with contextlib.suppress(MenddError):  # Nothing in it concerns the crash, or it is too large.
        return make_precedent(step.crash, before, after, **details)
    return None


def _author(attempt: Attempt, step: Step) -> str:
    with contextlib.suppress(OSError, KeyError):
        if attempt.by_person:
            owner = os.stat(os.path.join(attempt.root, step.file)).st_uid
            return f"a person ({pwd.getpwuid(owner).pw_name})"
    return step.drafter


def _beside_the_point(case: Case) -> events.BesideThePoint:
    crash, sources = case.incident.crash, dict(case.incident.sources)
    for file, (before, after) in case.attempt.files.items():
        if moved := blame.follow(crash, file, diffs.hunks(case.text(before), case.text(after))):
            crash, sources[file] = moved, after
    return events.BesideThePoint(sources, crash)


def _inputs_changed(
    texts: Sequence[str], root: str, code: Sequence[str], since: float, until: float
) -> bool:
    """Whether a file or folder that these texts name was changed between the two times."""
    for path in islice(_paths_named(texts, root, code), _MOST_PATHS):
        with contextlib.suppress(OSError):
            if since < os.stat(path).st_ctime < until and path not in code:
                return True
    return False


def _paths_named(texts: Sequence[str], root: str, code: Sequence[str]) -> Iterator[str]:
    names = dict.fromkeys(name for text in texts for name in _NAME.findall(text))
    for name in (name for name in names if re.search(r"\w", name)):
        for path in map(os.path.normpath, glob.iglob(os.path.join(glob.escape(root), name))):
            if not os.path.isdir(path):
                yield path
            elif path.count("/") > 1 and not any(file.startswith(f"{path}/") for file in code):
                yield path
                yield from glob.iglob(os.path.join(glob.escape(path), "*"))
