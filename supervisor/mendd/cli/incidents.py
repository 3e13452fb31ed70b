"""`incidents` and `diff`."""

import sys
import time

import click

from mendd.cli.common import ask, json_option, print_answer, say
from mendd.crash.model import Crash
from mendd.protocol import ops
from mendd.protocol.display import date, decided, duration, nature, one_line, visible
from mendd.protocol.messages import Attempt, Incident, Story

_COLOURS = {"healed": "green", "closed": "dim", "needs-human": "bold red"}
_HOW = {
    "approve": "mendd approve {id} --attempt {last}",
    "approve-always": "mendd approve {id} --attempt {last} --always    (here from now on, too)",
    "ask-model": 'mendd approve {id} --hint "..."    (the model drafts once)',
    "reject": 'mendd reject {id} --why "..."',
}


@click.command()
@click.argument("id", type=int, required=False)
@json_option
def incidents_command(id: int | None, as_json: bool) -> None:
    """List the incidents, or tell the story of one."""
    if as_json:
        print_answer(ops.Incidents() if id is None else ops.Incident(id))
    elif id is None:
        _print_list(ask(ops.Incidents()))
    else:
        _print_story(ask(ops.Incident(id)))


@click.command()
@click.argument("id", type=int)
@click.option(
    "--attempt",
    type=int,
    metavar="N",
    help="Default: the kept fix, or else the latest.",
)
def diff_command(id: int, attempt: int | None) -> None:
    """Print an incident's fix as a patch for `git apply`."""
    patch = ask(ops.Diff(id, attempt))
    if sys.stdout.isatty():
        from mendd.cli.render import print_diff

        print_diff(patch.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)


def _print_list(incidents: list[Incident]) -> None:
    from rich.text import Text

    from mendd.cli.render import print_table

    if not incidents:
        say("No incidents.")
        return
    rows = [
        (
            str(each.id),
            each.service,
            Text(_state(each), _COLOURS.get(each.state, "yellow")),
            str(each.count),
            f"{duration(time.time() - each.last_seen_at)} ago",
            _gist(each),
        )
        for each in incidents
    ]
    print_table(("ID", "SERVICE", "STATE", "CRASHES", "LAST", "CRASH"), rows)
    say("\n`mendd incidents ID` tells the story of one.")


def _print_story(story: Story) -> None:
    crashes = f"{story.count} crash{'es' * (story.count != 1)}"
    _heading(f"Incident {story.id}: {story.service}, {_state(story)}", first=True)
    if story.decides:
        click.secho(f"  {one_line(story.decides, 1000)}", fg="yellow", bold=True)
    say(f"  {story.reason}\n  {crashes}, the first at {date(story.opened_at)}")
    _heading("Crash")
    say(f"  {story.headline}{_place(story.crash)}")
    if source := story.source:
        for number, line in enumerate(source.lines, source.first_line):
            failing = number == source.line
            click.secho(f"  {'>' if failing else ' '} {number:4} | {visible(line)}", bold=failing)
    elif output := story.output.strip():
        say("\n".join(f"    | {line[:200]}" for line in output.split("\n")[-10:]))
    _heading(f"Read gate: {'open' if story.gate.open else 'closed'}")
    say(f"  {story.gate.reason or 'not judged yet'}")
    for found in story.precedents:
        record = "retracted" if found.retracted else f"won {found.wins}, lost {found.losses}"
        say(f"  {found.id} ({found.kind}, by {found.author}, {record}): {found.title}")
    for attempt in story.attempts:
        _print_attempt(attempt)
    _print_ending(story)


def _print_attempt(attempt: Attempt) -> None:
    from mendd.cli.render import print_diff

    basis = f" from {', '.join(attempt.precedents)}" if attempt.precedents else ""
    if attempt.drafter == "model" and not basis:
        basis = " with no precedent"
    _heading(f"Attempt {attempt.number}, by {attempt.drafter}{basis}: {attempt.outcome}")
    learned = f"learned as {', '.join(attempt.learned)}" if attempt.learned else ""
    for line in filter(None, (nature(attempt), attempt.reason, learned)):
        say(f"  {line}")
    print_diff(attempt.diff, indent="  ")


def _print_ending(story: Story) -> None:
    if story.window_ends_at:
        say(f"\nThe trial has {duration(story.window_ends_at - time.time())} to go.")
    if story.evidence:
        _heading("Evidence")
        say(f"  {story.evidence}")
    if story.decisions:
        _heading("Decisions")
    for decision in story.decisions:
        say(f"  {date(decision.at)}  {decided(decision)}")
    if story.actions:
        _heading("You can")
    for action in story.actions:
        how = _HOW.get(action, f"mendd {action} {{id}}")
        say("  " + how.format(id=story.id, last=len(story.attempts)))


def _heading(text: str, *, first: bool = False) -> None:
    click.secho(("" if first else "\n") + one_line(text), bold=True)


def _gist(incident: Incident) -> str:
    crash = one_line(incident.headline, 100) + _place(incident.crash)
    return f"{one_line(incident.decides)} ({crash})" if incident.decides else crash


def _state(incident: Incident) -> str:
    return incident.state + (" (unproven)" if incident.proven is False else "")


def _place(crash: Crash) -> str:
    return f" at {crash.file}:{crash.line}" if crash.file and crash.line else ""
