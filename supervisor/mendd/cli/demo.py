"""`demo`: the samples, in a scratch copy, through the real daemon."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

import mendd
from mendd.cli.common import say
from mendd.cli.daemon import start_detached, stop_everything
from mendd.cli.feed import print_entry
from mendd.config.load import load_config
from mendd.errors import NoDaemon
from mendd.home import CONFIG_NAME, Home
from mendd.lessons.lesson import crash_in, make_precedent
from mendd.protocol import ops
from mendd.store.database import Store
from mendd.store.precedent import Meaning
from mendd.store.precedents import Precedents

_PATIENCE = 60  # seconds; it takes about five
_MEANINGS: dict[str, Meaning] = {
    "empty-average": "choice",
    "moved-class": "equivalent",
    "renamed-encoder": "equivalent",
}


class Ending(NamedTuple):
    state: str
    incident: str | None
    attempts: tuple[str, ...]
    patched: bool


EXPECTED = {
    "web": (Ending("running", None, (), False), "healthy throughout"),
    "nightly": (
        Ending("done", "healed", ("kept",), True),
        "a choice that its test vouched for: kept",
    ),
    "ratings": (
        Ending("needs-human", "proposed", ("proposed",), False),
        "the same choice, with no test: it waits for a person",
    ),
    "mailer": (
        Ending("needs-human", "needs-human", ("rolled-back",), False),
        "a repair that did not hold: restored",
    ),
    "ledger": (
        Ending("needs-human", "needs-human", (), False),
        "no precedent: left alone, and flagged",
    ),
    "publisher": (Ending("running", "closed", (), False), "environment fault: recovered unpatched"),
    "scheduler": (
        Ending("needs-human", "proposed", ("proposed",), False),
        'a repair, but heal is "ask": it waits for approval',
    ),
}


@click.command()
@click.option("--headless", is_flag=True, help="Print the feed, and check how each sample ended.")
def demo_command(headless: bool) -> None:
    """Watch mendd at work on sample services, in a scratch copy.

    It needs no configuration, key or network. On a terminal it opens the TUI.
    """
    with running_samples() as home:
        if headless or not (sys.stdin.isatty() and sys.stdout.isatty()):
            as_expected = _narrate(home)
        else:
            from mendd_tui.app import run

            run(home.socket)
            as_expected = True
    sys.exit(0 if as_expected else 1)


def _samples() -> Path:
    """Inside the package once installed; at the top of a checkout."""
    package = Path(mendd.__file__).parent
    return package / "samples" if (package / "samples").is_dir() else package.parents[1]


@contextlib.contextmanager
def running_samples() -> Iterator[Home]:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with socket.create_server(("127.0.0.1", 0)) as free:
        os.environ["WEB_PORT"] = str(free.getsockname()[1])
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with tempfile.TemporaryDirectory(prefix="mendd-demo-") as scratch:
        home = Home(Path(scratch).resolve() / CONFIG_NAME)
        shutil.copyfile(_samples() / CONFIG_NAME, home.config)
        leftovers = shutil.ignore_patterns("out", "__pycache__")
        shutil.copytree(_samples() / "services", home.root / "services", ignore=leftovers)
        _teach(home)
        try:
            start_detached(home)
            yield home
        finally:
            with contextlib.suppress(NoDaemon):
                stop_everything(home)


def _teach(home: Home) -> None:
    """As `precedents add` would, with each lesson's real crash."""
    home.make_state()
    with contextlib.closing(Store(home.database)) as store:
        for lesson in sorted((home.root / "services" / "lessons").iterdir()):
            before, after = ((lesson / name).read_text() for name in ("before.py", "after.py"))
            crashed = subprocess.run([sys.executable, lesson / "before.py"], capture_output=True)
            precedent = make_precedent(
                crash_in(crashed.stderr, before),
                before,
                after,
                focus=False,
                author="the demo",
                origin="taught",
                evidence="taught before the demo",
                scope="project",
                project=load_config(home.config).memory.project,
                service="",
                meaning=_MEANINGS[lesson.name],
            )
            Precedents(store).add(precedent)


def _narrate(home: Home) -> bool:
    say("Seven services start. mendd knows three fixes, each written for other code.\n")
    expected = {name: ending for name, (ending, _) in EXPECTED.items()}
    deadline, after, endings = time.monotonic() + _PATIENCE, 0, dict[str, Ending]()
    while endings != expected and time.monotonic() < deadline:
        time.sleep(0.1)
        endings = _endings(home)
        for entry in ops.Feed(10_000, after).ask(home.socket):
            after = entry.id
            if entry.kind not in ("started", "stopped"):
                print_entry(entry)
    say("")
    for name, (ending, words) in EXPECTED.items():
        if endings[name] == ending:
            click.echo(f"{click.style('ok', 'green')}    {name:10} {words}")
        else:
            click.echo(f"{click.style('WRONG', 'red')} {name:10} {endings[name]}, not {ending}")
    return endings == expected


def _endings(home: Home) -> dict[str, Ending]:
    incidents = {each.service: each for each in ops.Incidents().ask(home.socket)}
    endings = {}
    for row in ops.Status().ask(home.socket).services:
        name, incident = row.name, incidents.get(row.name)
        attempts = tuple(attempt.outcome for attempt in incident.attempts) if incident else ()
        patched = any(
            (home.root / original.relative_to(_samples())).read_bytes() != original.read_bytes()
            for original in (_samples() / "services" / name).glob("*.py")
        )
        endings[name] = Ending(row.state, incident.state if incident else None, attempts, patched)
    return endings
