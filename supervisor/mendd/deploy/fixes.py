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
        return self._carried(texts, [(s.file, s.before, s.after) for s in self.steps], whole=False)

    def taken_from(self, texts: Texts) -> Texts | None:
        """The files without it, or None unless they hold all of it."""
        changes = [(step.file, step.after, step.before) for step in reversed(self.steps)]
        return back[-1] if (back := self._carried(texts, changes, whole=True)) else None

    def _carried(
        self, texts: Texts, changes: list[tuple[str, str, str]], *, whole: bool
    ) -> list[Texts] | None:
        stages = []
        for file, *keys in changes:
            if len(self.case.journal.blobs(set(keys))) < len(set(keys)):  # No longer kept.
                return None
            old, new = (self.case.journal.blob(key).decode("latin-1") for key in keys)
            path = self.tree.path(file)
            if path not in texts or (text := carry(old, new, texts[path], whole=whole)) is None:
                return None
            stages.append(texts := texts | {path: text})
        return stages


def _peeled(fixes: Sequence[Fix], texts: Texts) -> tuple[list[Fix], Texts]:
    """The fixes that the files hold, and the files without them. A later may rest on an earlier."""
    held = list[Fix]()
    for fix in reversed(fixes):
        if without := fix.taken_from(texts):
            held, texts = [fix, *held], without
    return held, texts


class Fixes:
    def __init__(self, healer: Healer, wrote: Callable[[str], None]) -> None:
        self._healer, self._journal, self._wrote = healer, healer.driver.journal, wrote

    def kept(self, services: Iterable[str]) -> list[Fix]:
        """Oldest first."""
        kept = [a for name in services for a in self._journal.kept_for(name) if not a.by_person]
        return self.now([each.incident for each in sorted(kept, key=lambda each: each.at)])

    def in_place(self, fixes: Sequence[Fix]) -> list[Fix]:
        return _peeled(fixes, self._read(fixes))[0]

    async def in_git(self, fixes: Sequence[Fix]) -> tuple[list[Fix], list[Fix]]:
        """Of those whose files git tracks: the ones that the last commit has, and the others."""
        committed = await asyncio.to_thread(_committed, self._read(fixes))
        upstream = _peeled(fixes, committed)[0]
        tracked = (fix for fix in fixes if fix.paths.keys() <= committed.keys())
        return upstream, [fix for fix in tracked if fix not in upstream]

    def now(self, ids: Sequence[int]) -> list[Fix]:
        """Where their services find their files now."""
        return [
            Fix(case, tree := tree_of(case.spec), where_now(case.incident, tree))
            for case in self._still_kept(ids)
        ]

    def lift(self, fixes: Sequence[Fix]) -> list[Fix]:
        """Returns those that were there."""
        lifted, without = _peeled(fixes, texts := self._read(fixes))
        self._write(fixes, texts, without)
        return lifted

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
        fixes = self.kept(services)
        committed = await asyncio.to_thread(_committed, texts := self._read(fixes))
        ours, theirs = (_peeled(fixes, each)[1] for each in (texts, committed))
        return [path for path, text in ours.items() if text == theirs.get(path)]

    def _merge(self, fixes: Sequence[Fix], *, is_home: bool) -> list[tuple[Fix, How]]:
        """With `is_home`, each fix is recorded as a change to these files, so that undo works."""
        there, texts = _peeled(fixes, was := self._read(fixes))
        results = list[tuple[Fix, How]]()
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


def _committed(now: Texts) -> Texts:
    """The files as the last commit has them, but with the line endings of the checkout."""
    texts = {}
    for path in now:
        with contextlib.suppress(MenddError, OSError):
            data = history.blob(Path(path).parent, f"HEAD:./{Path(path).name}", MAX_SIZE)
            if "\r\n" in now[path] and b"\r\n" not in data:
                data = data.replace(b"\n", b"\r\n")
            texts[path] = data.decode("latin-1")
    return texts
