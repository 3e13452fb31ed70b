"""`mendd memory`: asking what is remembered, and keeping in step with the bank."""

import asyncio
import contextlib
from collections.abc import Iterator

import click
import msgspec

from mendd.cli.audit import audit
from mendd.cli.common import announce_memory_change, current_home, json_option, print_json, say
from mendd.cli.consolidate import consolidate
from mendd.config.load import load_config
from mendd.config.secrets import secrets_of
from mendd.errors import BadInput, MenddError
from mendd.home import Home
from mendd.store.bank import Bank, outbox
from mendd.store.bank.questions import MAX_QUESTION, ask
from mendd.store.database import Store
from mendd.store.precedents import Precedents


@click.group("memory")
def memory_command() -> None:
    """Ask memory a question, or sync it with the fleet."""


memory_command.add_command(audit)
memory_command.add_command(consolidate)


@memory_command.command("ask")
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@json_option
def ask_command(words: tuple[str, ...], as_json: bool) -> None:
    """Answer from stored records, and name them."""
    question = " ".join(words).strip()
    if not question or len(question) > MAX_QUESTION:
        raise BadInput(f"Give a question of 1 to {MAX_QUESTION:,} characters.")
    home = current_home()
    config = load_config(home.config)
    with _memory(home) as store:
        found = asyncio.run(
            ask(store, config.memory, question, list(config.services), secrets_of(config))
        )
    if as_json:
        print_json(msgspec.to_builtins(found))
        return
    if found.problem:
        say(found.problem, err=True)
    if not found.records:
        say("Nothing was found in memory.")
        return
    from mendd.cli.render import print_table

    say(f"{found.answer}\n\nFrom these records:" if found.answer else "Records that match:")
    rows = ((record.id, record.kind, record.source, record.title) for record in found.records)
    print_table(("ID", "KIND", "FROM", "TITLE"), rows)


@memory_command.command("sync")
@click.option("--all", "everything", is_flag=True, help="Send everything again, to a new bank.")
@json_option
def sync_command(everything: bool, as_json: bool) -> None:
    """Send what is waiting, and learn of retractions."""
    home = current_home()
    config = load_config(home.config)
    if not config.memory.hindsight_url:
        raise BadInput(f"{home.config}: no bank to sync with. Set `hindsight_url` under [memory].")
    with _memory(home) as store:
        if everything:
            outbox.share_again(store)
        bank = Bank(store, config.memory, lambda: None, lambda: secrets_of(config))
        retracted = asyncio.run(bank.pull())
        sent = asyncio.run(bank.drain())
        status = bank.status()
    if as_json:
        print_json({"sent": sent, "retracted": retracted, "pending": status["pending"]})
    else:
        say(f"Changes sent: {sent:,}. Retractions learned: {retracted:,}.")
    if status["problem"]:
        raise MenddError(status["problem"])


@contextlib.contextmanager
def _memory(home: Home) -> Iterator[Store]:
    """The store. Any talk with the bank may bring a retraction, which the daemon must hear of."""
    home.make_state()
    with contextlib.closing(Store(home.database)) as store:
        retracted = len(Precedents(store).tombstones())
        try:
            yield store
        finally:
            if len(Precedents(store).tombstones()) != retracted:
                announce_memory_change(home)
