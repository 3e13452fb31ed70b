"""Carrying mendd's kept fixes across a deployment: out of its way, and then into what it brings.

The journal holds each fix, so either half can be run again after a kill.
"""

import asyncio
import contextlib
import errno
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from mendd.code.applied import carry
from mendd.code.diffs import hunks
from mendd.errors import MenddError
from mendd.heal import blame, editable, events
from mendd.heal.case import Case, tree_of
from mendd.heal.files import MAX_SIZE, Tree
from mendd.heal.healer import Healer
from mendd.heal.moves import renamed_step, where_now
from mendd.lessons import history
from mendd.store.incident import Step, digest

_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO)  # worth waiting out

How = Literal["restored", "there", "unfit"]
Texts = dict[str, str]  # by file; a character for each byte


class Unwritable(MenddError):
    """And waiting will not help."""


class Fix:
    """A kept fix, as it lies in one tree."""

    def __init__(self, case: Case, tree: Tree, names: dict[str, str]) -> None:
        self.case, self.tree = case, tree
        self.steps = [renamed_step(step, names) for step in case.attempt.steps]
        self.paths = {tree.path(step.file): step.file for step in self.steps}

    def __str__(self) -> str:
        return f"the fix for incident {self.case.id} ({', '.join(self.paths.values())})"

    def added_to(self, texts: Texts) -> list[Texts] | None:
        """The files after each of its steps, or None if it does not fit them."""
        return self._carried(texts, [(s.file, s.before, s.after) for s in self.steps])

    def taken_from(self, texts: Texts) -> Texts:
        """The files without it. They stay as they are if its lines have been changed since."""
        back = self._carried(texts, [(s.file, s.after, s.before) for s in self.steps[::-1]])
        return back[-1] if back else texts

    def _carried(self, texts: Texts, changes: list[tuple[str, str, str]]) -> list[Texts] | None:
        stages = []
        for file, *keys in changes:
            if len(self.case.journal.blobs(keys)) < 2:  # They are no longer kept.
                return None
            old, new = (self.case.journal.blob(key).decode("latin-1") for key in keys)
            path = self.tree.path(file)
            if path not in texts or (text := carry(old, new, texts[path])) is None:
                return None
            stages.append(texts := texts | {path: text})
        return stages


class Fixes:
    def __init__(self, healer: Healer, wrote: Callable[[str], None]) -> None:
        self._healer, self._journal, self._wrote = healer, healer.driver.journal, wrote

    def in_place(self, services: Iterable[str]) -> list[Fix]:
        """Those that the services' files hold now, oldest first."""
        kept = [a for name in services for a in self._journal.kept_for(name) if not a.by_person]
        ids = [attempt.incident for attempt in sorted(kept, key=lambda attempt: attempt.at)]
        fixes, found = self.now(ids), list[Fix]()
        texts = self._read(fixes)
        for fix in reversed(fixes):
            texts, before = fix.taken_from(texts), texts
            found = [fix, *found] if texts != before else found
        return found

    def now(self, ids: Sequence[int]) -> list[Fix]:
        """Where their services find their files now."""
        return [
            Fix(case, tree := tree_of(case.spec), where_now(case.incident, tree))
            for case in self._still_kept(ids)
        ]

    def lift(self, fixes: Sequence[Fix]) -> None:
        texts = self._read(fixes)
        self._write(fixes, texts, self._without(fixes, texts))

    def put_back(self, ids: Sequence[int], wanted: Sequence[int]) -> list[tuple[Fix, How]]:
        """Those `wanted` go into today's files.

        A release that has been left gets all of its fixes back, in case it is returned to.
        """
        roots = {fix.case.id: fix.paths for fix in self.now(ids)}
        then = (Fix(case, case.tree, {}) for case in self._still_kept(ids))
        with contextlib.suppress(Unwritable):
            self._merge([fix for fix in then if fix.paths != roots[fix.case.id]], is_home=False)
        return self._merge(self.now(wanted), is_home=True)

    async def only_ours(self, services: Iterable[str]) -> list[str]:
        """The files that differ from their last commit in nothing but kept fixes."""
        fixes = self.in_place(services)
        texts = self._without(fixes, self._read(fixes))
        committed = await asyncio.to_thread(_committed, texts)
        return [path for path, text in texts.items() if text == committed.get(path)]

    @staticmethod
    def _without(fixes: Sequence[Fix], texts: Texts) -> Texts:
        for fix in reversed(fixes):
            texts = fix.taken_from(texts)
        return texts

    def _merge(self, fixes: Sequence[Fix], *, is_home: bool) -> list[tuple[Fix, How]]:
        """With `is_home`, each fix is recorded as a change to these files, so that undo works."""
        texts = was = self._read(fixes)
        there, results = set[Fix](), list[tuple[Fix, How]]()
        for fix in reversed(fixes):
            texts, before = fix.taken_from(texts), texts
            there |= {fix} if texts != before else set()
        for fix in fixes:
            if stages := fix.added_to(texts):
                if is_home:
                    self._record(fix, [texts, *stages])
                texts = stages[-1]
            results.append(
                (fix, "unfit" if not stages else "there" if fix in there else "restored")
            )
        self._write(fixes, was, texts)
        return results

    def _record(self, fix: Fix, stages: list[Texts]) -> None:
        case, steps = fix.case, list[Step]()
        with self._journal.store.transaction():
            for step, *pair in zip(fix.steps, stages, stages[1:], strict=False):
                texts = (each[fix.tree.path(step.file)].encode("latin-1") for each in pair)
                before, after = map(self._journal.keep_blob, texts)
                moves = hunks(case.text(step.before), case.text(before))
                crash = blame.follow(step.crash, step.file, moves) or step.crash
                steps.append(replace(step, before=before, after=after, crash=crash))
        if (fix.tree.root, tuple(steps)) != (case.attempt.root, case.attempt.steps):
            names = where_now(case.incident, fix.tree)
            case.send(events.Carried(fix.tree.root, names, tuple(steps)))

    def _still_kept(self, ids: Sequence[int]) -> list[Case]:
        known = filter(self._journal.state_of, ids)
        cases = (self._healer.case(self._journal.incident(id)) for id in known)
        return [case for case in cases if case and case.incident.latest_if("kept")]

    def _read(self, fixes: Sequence[Fix]) -> Texts:
        texts = {}
        for fix in fixes:
            for path, file in fix.paths.items():
                try:
                    data = editable.read_editable(fix.tree, file, self._healer.flow.home)
                    texts[path] = data.decode("latin-1")
                except (OSError, ValueError) as error:  # It has gone, or mendd may not edit it.
                    if getattr(error, "errno", None) in _PASSING:
                        raise
        return texts

    def _write(self, fixes: Sequence[Fix], old: Texts, new: Texts) -> None:
        places = {path: (fix.tree, file) for fix in fixes for path, file in fix.paths.items()}
        for path in (path for path in new if new[path] != old[path]):
            tree, file = places[path]
            try:
                tree.replace(file, digest(old[path].encode("latin-1")), new[path].encode("latin-1"))
            except OSError as error:
                if error.errno in _PASSING:
                    raise
                raise Unwritable(f"{path}: {error.strerror}") from error
            self._wrote(path)


async def is_committed(fixes: Sequence[Fix]) -> dict[Fix, bool]:
    """For each fix whose files git tracks, whether the last commit has it."""
    texts = await asyncio.to_thread(_committed, {path for fix in fixes for path in fix.paths})
    tracked = (fix for fix in fixes if fix.paths.keys() <= texts.keys())
    return {fix: fix.taken_from(texts) != texts for fix in tracked}


def _committed(paths: Iterable[str]) -> Texts:
    texts = {}
    for path in map(Path, paths):
        with contextlib.suppress(MenddError, OSError):
            data = history.blob(path.parent, f"HEAD:./{path.name}", MAX_SIZE)
            texts[str(path)] = data.decode("latin-1")
    return texts
