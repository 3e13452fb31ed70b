"""How a crash relates to a change in its file."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from mendd.code.applied import still_applied, written
from mendd.code.diffs import Hunk, hunks, lines_of, moved_line
from mendd.crash.fault import fault_of
from mendd.crash.kinds import kinds_of
from mendd.crash.model import Crash, Frame
from mendd.store.incident import Attempt


def with_frames(crash: Crash, change: Callable[[Frame], Frame]) -> Crash:
    """With each of its frames, and each of its chain's, put through `change`."""
    chain = (replace(raised, frames=tuple(map(change, raised.frames))) for raised in crash.chain)
    return replace(crash, frames=tuple(map(change, crash.frames)), chain=tuple(chain))


def with_files(crash: Crash, rename: Callable[[str], str]) -> Crash:
    """With each of the service's own files under the name that `rename` gives it."""
    crash = with_frames(crash, lambda f: replace(f, file=rename(f.file)) if f.own else f)
    return replace(crash, file=crash.file and rename(crash.file))


def follow(crash: Crash, file: str, changes: Sequence[Hunk]) -> Crash | None:
    """The same crash in the changed file, or None if its failing line was changed."""

    def moved(f: Frame) -> Frame:
        return replace(f, line=moved_line(f.line, changes)) if f.file == file and f.line else f

    crash = with_frames(crash, moved)
    if crash.file != file or not crash.line:
        return crash
    line = moved_line(crash.line, changes)
    return replace(crash, line=line) if line else None


def arises_in_change(crash: Crash, file: str, before: str, after: str) -> bool:
    """Whether the crash passes through something that the change wrote."""
    old = lines_of(before)
    for hunk in hunks(before, after):
        was = "".join(old[n - 1] for n in hunk.old)
        for frame in own_frames(crash):
            if frame.file == file and frame.line in hunk.new and not _stood(crash, frame, was):
                return True
    return False


def _stood(crash: Crash, frame: Frame, was: str) -> bool:
    """Whether the part of a changed line that failed was there before the change."""
    if crash.type == "ImportError" and (fault := fault_of(crash)).name:
        return {fault.name, fault.owner} - {""} <= set(re.findall(r"[\w.]+", was))
    return frame.span is not None and frame.source[slice(*frame.span)] in was


def own_frames(crash: Crash) -> list[Frame]:
    """The culprit first."""
    stacks = (crash.frames, *(raised.frames for raised in crash.chain))
    return [frame for stack in stacks for frame in reversed(stack) if frame.own]


def caused_by(crash: Crash, attempt: Attempt, text: Callable[[str], str]) -> bool:
    """Whether the crash passes through something that the attempt wrote."""
    return any(
        arises_in_change(crash, file, text(before), text(after))
        for file, (before, after) in attempt.files.items()
        if any(frame.file == file for frame in own_frames(crash))
    )


def came_back(crash: Crash, kept: Attempt, now: dict[str, str], text: Callable[[str], str]) -> bool:
    """Whether it is a crash that the fix answered, in files (by digest) that still hold the fix."""
    for step in (step for step in kept.steps if step.file in now):
        same_kind = kinds_of(step.crash)[:1] == kinds_of(crash)[:1]
        if not same_kind and crash.fingerprint != step.crash.fingerprint:
            continue
        before, after = text(step.before), text(step.after)
        line = crash.culprit.source if crash.culprit and crash.file == step.file else None
        same_place = crash.fingerprint == step.crash.fingerprint or line in written(before, after)
        if same_place and still_applied(before, after, text(now[step.file])):
            return True
    return False
