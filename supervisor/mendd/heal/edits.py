"""Changes to the code of an open incident: whose they are, and making a person's an attempt."""

import asyncio
import contextlib
import os
import time

from mendd.base.worker import WorkerFailed, Workers
from mendd.code import diffs, encoding
from mendd.heal import blame, events, moves
from mendd.heal.case import Case, tree_of
from mendd.heal.drafting import with_diff
from mendd.heal.edit_worth import Worth, worth_of
from mendd.heal.files import Tree, copy_of
from mendd.heal.targets import moved
from mendd.store import recordings
from mendd.store.incident import Attempt, Step, digest

QUIET = 0.5  # seconds without a write, before a file counts as saved
_QUIET_IF_CUT = 5  # the same, for one that has lost its end
_MOST_EARLIER = 30  # incidents whose code is compared with an edit


def foreign_trial(case: Case) -> events.Occupied | None:
    """Says so if another project's mendd has a patch on trial in one of the incident's files."""
    tree, ours = case.tree, {step.after for a in case.journal.unkept() for step in a.steps}
    for file in case.incident.sources:
        if (now := tree.digest(file)) and now not in ours and tree.is_on_trial(file, now):
            copy = copy_of(os.path.basename(file), now)
            reason = (
                f"another project's mendd has a fix on trial in {file}, and this one waits for it. "
                f"If that mendd is not running, run `mendd down` there, or delete {copy}"
            )
            return events.Occupied(now, reason)
    return None


async def notice(case: Case, workers: Workers) -> None:
    """Follow mendd's own writes. Any other edit becomes an attempt, once it is whole."""
    if moved(case) and not case.tree.is_installed:
        _follow_release(case)
    for file, now in case.edited_files().items():
        if now and (event := _own_write(case, file, now)):
            case.send(event)
    if (saved := await _saved(case, workers)) and not moved(case):
        attempt = await _attempt(case, saved, workers)
        # Meanwhile it may have crashed in the edited code, which then is no edit any more.
        if attempt and all(case.incident.sources.get(s.file) == s.before for s in attempt.steps):
            case.send(events.Edited(attempt))


def _follow_release(case: Case) -> None:
    """A new release that changes the code which crashed is someone's edit to that code."""
    incident, tree, store = case.incident, tree_of(case.spec), case.journal.store
    names = moves.where_now(incident, tree)
    now = {tree.digest(moves.renamed(file, names)): was for file, was in incident.sources.items()}
    if None not in now and any(new != was for new, was in now.items()):
        if recording := recordings.get(store, case.id):
            recording = moves.renamed_recording(recording, incident.root, tree.root, names)
            recordings.keep(store, case.id, recording)
        case.send(events.Moved(tree.root, names))


def _own_write(case: Case, file: str, now: str) -> events.Event | None:
    """If the file was changed only by other incidents' fixes, kept or reverted: what that means."""
    incident, path = case.incident, case.tree.path(file)
    was, last = incident.sources[file], dict[str, Attempt]()  # the attempt that led to each digest
    reached = [was]
    for found in reached:
        for attempt in case.journal.involving(found):
            for name, (before, after) in attempt.files.items():
                old, new = (before, after) if attempt.outcome == "kept" else (after, before)
                is_own = not attempt.by_person and attempt.trial and attempt.incident != case.id
                if is_own and (os.path.join(attempt.root, name), old) == (path, found):
                    reached += [new] if new not in reached else []
                    last.setdefault(new, attempt)
    if now not in last:
        return None
    attempt = last[now]
    crash = blame.follow(incident.crash, file, diffs.hunks(case.text(was), case.text(now)))
    answered = {(step.crash.type, step.crash.line) for step in attempt.steps}
    if attempt.outcome == "kept" and (
        not crash or (incident.crash.type, incident.crash.line) in answered
    ):
        return events.FixedByOther(attempt.incident)
    return events.Rebased(incident.sources | {file: now}, crash)


async def _saved(case: Case, workers: Workers) -> dict[str, bytes]:
    """The edited files, or nothing while one of them is missing, empty or does not parse."""
    while True:
        incident = case.incident
        try:
            files = {file: case.tree.read(file) for file in case.edited_files()}
            texts = {file: encoding.decode(data) for file, data in files.items()}
        except (OSError, ValueError):
            return {}
        is_cut = any(_lost_its_end(case.text(incident.sources[f]), texts[f]) for f in files)
        since = time.monotonic() - (_QUIET_IF_CUT if is_cut else QUIET)
        if incident.changed_by or not any(case.tree.changed_since(file, since) for file in files):
            break
        await asyncio.sleep(0.1)
    for text in texts.values():
        is_python = incident.crash.runtime == "python"
        if not text.strip() or (is_python and not await workers.call(_parses, text)):
            return {}
    return files


def _parses(text: str) -> bool:
    from mendd.code.syntax import parse

    return parse(text) is not None


def _lost_its_end(before: str, after: str) -> bool:
    old, new = (diffs.lines_of(text.rstrip()) for text in (before, after))
    return len(new) < len(old) and old[-1].strip() not in after


async def _attempt(case: Case, saved: dict[str, bytes], workers: Workers) -> Attempt | None:
    """None if this very edit is waiting for its trial, or has had it."""
    incident = case.incident
    changes = {f: (incident.sources.get(f, ""), digest(data)) for f, data in saved.items()}
    judged = (a.files for a in incident.attempts if a.by_person and a.outcome != "stale")
    if changes in judged or not all(before for before, _ in changes.values()):
        return None
    with case.journal.store.transaction():
        for data in saved.values():
            case.journal.keep_blob(data)
    worths = {file: await _worth(case, file, *pair, workers) for file, pair in changes.items()}
    related = [worth for worth in worths.values() if worth.concerns_crash]
    no_lesson = next((worth.no_lesson for worth in related if worth.no_lesson), "")
    if incident.changed_by or any(after in incident.foreign for _, after in changes.values()):
        no_lesson = "the fix was made for another incident"
    steps = tuple(
        Step(
            file=file,
            before=before,
            after=after,
            crash=incident.crash,
            drafter="person",
            choice=worths[file].choice and (worths[file].concerns_crash or not related),
            decides=worths[file].decides,
        )
        for file, (before, after) in changes.items()
    )
    attempt = Attempt(
        incident=case.id,
        at=time.time(),
        drafter="person",
        outcome="queued",
        root=incident.root,
        user=case.spec.user,
        steps=steps,
        diff="",
        unrelated=not related and not no_lesson,
        no_lesson=no_lesson or ("" if related else "nothing in the edit concerns the crash"),
    )
    return await with_diff(attempt, case, workers)


async def _worth(case: Case, file: str, before: str, after: str, workers: Workers) -> Worth:
    incident, journal = case.incident, case.journal
    older = [id for id in journal.ids(service=case.service, limit=_MOST_EARLIER) if id < case.id]
    # Without git, the only earlier code known is what crashed before, and the last good release.
    seen = {each.sources.get(file) for each in map(journal.incident, older)} - {None, before}
    earlier = [encoding.decode(data) for data in journal.blobs(filter(None, seen))]
    earlier += _in_good_release(case, file)
    try:
        texts = case.text(before), case.text(after)
        return await workers.call(worth_of, incident, file, *texts, earlier, case.secrets)
    except WorkerFailed as error:
        return Worth(no_lesson=f"it could not be checked: {error}")


def _in_good_release(case: Case, file: str) -> list[str]:
    """The file as that has it, if the crash came with a later release."""
    parts = case.tree.path(file).split("/")
    for good in (each.old for each in case.incident.changed if each.what == "release" and each.old):
        for start in range(1, len(parts)):
            with contextlib.suppress(OSError, ValueError):
                return [encoding.decode(Tree(good, case.spec.user).read("/".join(parts[start:])))]
    return []
