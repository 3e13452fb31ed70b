"""Finding a change in a later or an earlier version of its file, and making it there."""

from mendd.code.diffs import hunks, lines_of, unchanged


def still_applied(before: str, after: str, now: str) -> bool:
    """Whether a fix is still in a file that may have been edited since."""
    if now in (before, after):
        return now == after
    lines = {line.strip() for line in lines_of(now)}
    added, removed = written(before, after), written(after, before)
    return added <= lines if added else not removed <= lines


def returns_to(earlier: str, before: str, after: str) -> bool:
    """Whether each changed place, with the lines beside it, reads as it did `earlier`."""

    def run_of(lines: list[str]) -> str:
        return "\n" + "".join(f"{line.strip()}\n" for line in lines if line.strip())

    old, new = run_of(lines_of(earlier)), lines_of(after)
    places = [new[max(hunk.new.start - 2, 0) : hunk.new.stop] for hunk in hunks(before, after)]
    removed = written(after, before) - written(before, after)
    lacked_it = not removed or not all(f"\n{line}\n" in old for line in removed)
    return bool(places) and lacked_it and all(run_of(place) in old for place in places)


def written(before: str, after: str) -> set[str]:
    """The lines that a change wrote, stripped."""
    lines = lines_of(after)
    return {lines[n - 1].strip() for hunk in hunks(before, after) for n in hunk.new} - {""}


def carry(before: str, after: str, now: str, *, whole: bool = False) -> str | None:
    """Make a change in another version of its file. None if the lines concerned have changed.

    A part of it that is there already is left as it is, or with `whole` is such a changed line.
    """
    if now in (before, after):
        return None if whole and now != before else after
    lines, new = lines_of(now), lines_of(after)
    old_places, new_places = _places(before, now), _places(after, now)
    for hunk in reversed(hunks(before, after)):
        if (place := _find(hunk.old, old_places)) is not None:
            lines[place - 1 : place - 1 + len(hunk.old)] = (new[n - 1] for n in hunk.new)
        elif whole or _find(hunk.new, new_places) is None:
            return None
    return "".join(lines)


def _places(text: str, now: str) -> dict[int, int]:
    """Where each line that has stayed is now. The start and the end count as lines."""
    return dict(unchanged(hunks(text, now), len(lines_of(text)) + 2))


def _find(lines: range, places: dict[int, int]) -> int | None:
    """Where these lines stand, still together. No lines stand between their two neighbours."""
    needed = lines or range(lines.start - 1, lines.start + 1)
    shifts = {places[n] - n if n in places else None for n in needed}
    return None if len(shifts) > 1 or (shift := shifts.pop()) is None else lines.start + shift
