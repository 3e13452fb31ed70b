"""An incident: in brief, to decide on, and as its whole story."""

from collections.abc import Iterator

from textual.content import Content

from mendd.crash.model import Crash
from mendd.protocol.display import date, decided, nature
from mendd.protocol.messages import (
    Attempt,
    Entry,
    Incident,
    Story,
)
from mendd_tui.draw import code, precedent
from mendd_tui.draw.charts import bar
from mendd_tui.draw.lines import (
    BAD,
    BLANK,
    BUSY,
    GOOD,
    MUTED,
    WARN,
    Line,
    ago,
    count,
    field,
    heading,
    printed,
    prose,
    said,
)
from mendd_tui.draw.states import incident_state, time_left

_OUTCOMES = {
    "kept": GOOD,
    "proposed": WARN,
    "trial": BUSY,
    "queued": BUSY,
    **dict.fromkeys(("refused", "rejected", "rolled-back", "failed", "undone", "withdrawn"), BAD),
}
_LIVE = ("proposed", "queued", "trial", "interrupted", "kept")
_NATURES = {False: "Repair", True: "Choice", None: "Fix"}
_BAR = 24


def current_attempt(incident: Incident) -> Attempt | None:
    """The fix that a decision would be about."""
    attempts = incident.attempts
    if live := [attempt for attempt in attempts if attempt.outcome in _LIVE]:
        return live[-1]
    return attempts[-1] if attempts and attempts[-1].outcome == "inconclusive" else None


def title(incident: Incident, now: float) -> Content:
    name = said(f"#{incident.id} {incident.service}")
    return Content.assemble(name, " · ", incident_state(incident, now))


def brief(incident: Incident, now: float, width: int, height: int) -> list[Line]:
    """For a few lines of a small terminal: what crashed, and the fix or the reason for none."""
    lines = [*_decides(incident), Line(_headline(incident).truncate(width, ellipsis=True))]
    if not (attempt := current_attempt(incident)):
        around = max((height - 4) // 2, 1)
        return [*lines, Line(said(incident.reason, MUTED)), *_scene(incident, around)]
    reason = attempt.reason if attempt.outcome == "kept" else incident.reason
    basis = Content.assemble(_drafter(attempt), ": ", said(reason, MUTED))
    lines += list(_countdown(incident, now)) or [Line(basis)]
    used = sum(len(line.text.wrap(width)) for line in lines)
    for context in (3, 2, 1, 0):
        change = code.diff(attempt.diff, decisive=True, context=context)
        if used + len(change) <= height:
            return [*lines, *change]
    # The change matters more than the end of the reason, which the whole story has.
    return [*lines[:-1], Line(lines[-1].text.truncate(width, ellipsis=True)), *change]


def story(incident: Incident, now: float, *, fix_first: bool = False) -> list[Line]:
    """In the order that it happened, or with the fix to decide on brought to the top."""
    current, attempts = current_attempt(incident), incident.attempts
    early = [current] if fix_first and current else []
    crashes, last = count(incident.count, "crash", "es"), ago(incident.last_seen_at, now)
    return [
        *_decides(incident),
        Line(_headline(incident)),
        Line(said(incident.reason)),
        Line(said(f"{crashes} since {date(incident.opened_at)}, the last {last}", MUTED)),
        *_countdown(incident, now),
        *(line for each in early for line in _attempt(each, incident)),
        *heading("Crash", said(_place(incident.crash), MUTED)),
        *_scene(incident, around=3),
        *_gate(incident),
        *(line for each in attempts if each not in early for line in _attempt(each, incident)),
        *_outcome(incident),
        *_timeline(incident),
    ]


def _decides(incident: Incident) -> list[Line]:
    return [Line(said(incident.decides, f"bold {WARN}"))] if incident.decides else []


def _headline(incident: Incident) -> Content:
    return said(incident.headline, "bold")


def _place(crash: Crash) -> str:
    place = ":".join(str(part) for part in (crash.file, crash.line) if part)
    return " · ".join(filter(None, (place, f"cause: {crash.cause}")))


def _scene(incident: Incident, around: int) -> list[Line]:
    if not isinstance(incident, Story):
        return []
    if incident.source:
        return code.source(incident.source, around)
    output = incident.output.rstrip().split("\n")[-around * 3 :]
    gutter = Content.styled("  │ ", MUTED)
    return [Line(printed(text[:500]), gutter, verbatim=True) for text in output if text]


def _events(incident: Incident) -> list[Entry]:
    return incident.events if isinstance(incident, Story) else []


def _countdown(incident: Incident, now: float) -> Iterator[Line]:
    if incident.state != "trial" or not (ends := incident.window_ends_at):
        return
    starts = [event.at for event in _events(incident) if event.kind == "trial"]
    whole = max(ends - max(starts, default=now), 0.001)
    left = round(_BAR * min(max(ends - now, 0) / whole, 1))
    progress = bar([(_BAR - left, "━", BUSY), (left, "─", MUTED)], _BAR, _BAR)
    words = f" {time_left(ends, now)} to go"
    yield Line(Content.assemble(("On trial ", f"bold {BUSY}"), progress, words))


def _gate(incident: Incident) -> Iterator[Line]:
    gate = incident.gate
    yield from heading("Read gate", ("open", GOOD) if gate.open else ("closed", BAD))
    yield prose(said(gate.reason or "not judged yet"))
    for found in incident.precedents if isinstance(incident, Story) else ():
        yield prose(said(found.id, BUSY), " ", said(found.title or found.headline))
        origin = said(f"{found.kind}, by {found.author}, ", MUTED)
        yield Line(origin + precedent.record(found).pad_left(1), Content("    "))
        if meaning := precedent.meaning(found):
            yield Line(said(meaning, MUTED), Content("    "))


def _drafter(attempt: Attempt) -> Content:
    if attempt.drafter == "person":
        return Content("A person's edit")
    drafter = said(f"{_NATURES[attempt.choice]} by {attempt.drafter}")
    if attempt.precedents:
        return drafter + f" from {count(len(attempt.precedents), 'precedent')}"
    return Content.assemble(drafter, (" with no precedent", f"bold {WARN}"))


def _attempt(attempt: Attempt, incident: Incident) -> Iterator[Line]:
    outcome = said(attempt.outcome, _OUTCOMES.get(attempt.outcome, MUTED))
    yield from heading(f"Attempt {attempt.number}", outcome, " · ", _drafter(attempt))
    for words in (nature(attempt), attempt.note, attempt.reason):
        if words and words != incident.reason:
            yield prose(said(words, MUTED))
    yield from code.diff(attempt.diff, decisive=attempt is current_attempt(incident))


def _outcome(incident: Incident) -> Iterator[Line]:
    attempts = incident.attempts
    facts = {
        "ended": date(incident.ended_at) if incident.ended_at else "",
        "evidence": incident.evidence,
        "learned": ", ".join(id for attempt in attempts for id in attempt.learned),
        "backup": ", ".join(attempt.backup for attempt in attempts if attempt.backup),
    }
    if any(facts.values()):
        yield from heading("Outcome")
        yield from (field(name, value, 10) for name, value in facts.items() if value)
    if incident.decisions:
        yield from heading("Decisions")
    for decision in incident.decisions:
        yield field(date(decision.at), decided(decision), 21)


def _timeline(incident: Incident) -> Iterator[Line]:
    if events := _events(incident):
        yield from heading("Timeline")
        yield from (field(date(event.at), event.text, 21) for event in events)
        yield BLANK
