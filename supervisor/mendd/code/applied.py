"""Whether a change can be found in a later or an earlier version of its file."""

from mendd.code.diffs import hunks, lines_of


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
