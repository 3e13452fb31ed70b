"""Gathering what happened to drafts, and promoting the variants of replay that do better on it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mendd.code import encoding
from mendd.crash.kinds import kinds_of
from mendd.errors import MenddError
from mendd.learn.variants import Example, hold_contest
from mendd.lessons.lesson import make_precedent
from mendd.protocol.upkeep import Contest
from mendd.store import learning
from mendd.store.database import Store
from mendd.store.incident import BARRED, Attempt
from mendd.store.journal import Journal
from mendd.store.precedent import Precedent
from mendd.store.precedents import Precedents


def keep_refusals(store: Store, secrets: Sequence[str]) -> None:
    """An excerpt of each change that failed. They are never precedents, and open no gate."""
    journal, done = Journal(store), learning.refusals_saved(store)
    for attempt in journal.with_outcome(*BARRED):
        # One that uncovered another crash did mend its own.
        if (key := (attempt.incident, attempt.number)) not in done and not attempt.uncovered:
            excerpt = None
            with contextlib.suppress(MenddError, ValueError):
                excerpt = _excerpt(journal, attempt, secrets)
            learning.save_refusal(store, *key, excerpt)


def _excerpt(journal: Journal, attempt: Attempt, secrets: Sequence[str]) -> Precedent:
    step = attempt.steps[-1]
    return make_precedent(
        step.crash,
        encoding.decode(journal.blob(step.before)),
        encoding.decode(journal.blob(step.after)),
        focus=step.drafter == "person",
        author=step.drafter,
        origin="healed",
        evidence=attempt.outcome,
        scope="service",
        project="",
        service=journal.incident(attempt.incident).service,
        secrets=secrets,
    )


def tune_replay(store: Store, project: str) -> list[Contest]:
    """A contest for each precedent that has missed or misfired, if a variant would differ there."""
    precedents = Precedents(store)
    refused = [Example(change, False) for change in learning.refusals(store)]
    troubles: defaultdict[Precedent, list[Example]] = defaultdict(list)
    for example in (*refused, *_misses(store, precedents)):
        crash, service = example.change.crash, example.change.service
        for recalled in precedents.recall(crash, project=project, service=service):
            troubles[recalled].append(example)

    by_kind: defaultdict[str, list[Example]] = defaultdict(list)
    for example in (*(Example(fix, True) for fix in precedents.with_duplicates()), *refused):
        for kind in kinds_of(example.change.crash):
            by_kind[kind.key].append(example)

    contests = []
    for precedent, own in troubles.items():
        current = precedents.tuning(precedent.id)
        if not hold_contest(precedent, current, own).promoted:
            continue  # No variant helps even there, so the whole history need not be replayed.
        # The read gate would not let it near a crash of any other kind.
        examples = {each: None for kind in kinds_of(precedent.crash) for each in by_kind[kind.key]}
        contests.append(contest := hold_contest(precedent, current, list(examples)))
        if contest.promoted:
            precedents.tune(precedent.id, contest.promoted.tuning)
    return contests


def _misses(store: Store, precedents: Precedents) -> Iterator[Example]:
    """Proven fixes that a person or the model had to make."""
    for attempt in Journal(store).with_outcome("kept"):
        for fix in filter(None, map(precedents.get, attempt.learned)):
            if fix.author != "replay" and not precedents.tombstone(fix.id):
                yield Example(fix, True)
