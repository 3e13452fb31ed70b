"""Deciding an incident: `approve`, `reject`, `dismiss`, `confirm`, `undo` and `edit`."""

import os

import click

from mendd.cli.common import ask, say
from mendd.errors import MenddError
from mendd.protocol import editor
from mendd.protocol.client import user_name

_id = click.argument("id", type=int)
_why = click.option("--why", default="", metavar="TEXT", help="The reason, for the record.")


@click.command()
@_id
@click.option("--attempt", type=int, metavar="N", help="The proposal that you have read.")
@click.option(
    "--hint", default="", metavar="TEXT", help="For the model, when there is no proposal."
)
def approve_command(id: int, attempt: int | None, hint: str) -> None:
    """Send a proposed fix to trial, or let the model draft one.

    An approval is for one diff. It is refused if the file has changed since, or if there has been
    more than one proposal and none is named. For an incident with no proposal, the model drafts
    once, and its draft is proposed.
    """
    say(ask("approve", id=id, by=user_name(), attempt=attempt, hint=hint))


@click.command()
@_id
@_why
def reject_command(id: int, why: str) -> None:
    """Refuse a proposed fix, or end its trial."""
    say(ask("reject", id=id, by=user_name(), why=why))


@click.command()
@_id
@_why
def dismiss_command(id: int, why: str) -> None:
    """Close an incident without a fix."""
    say(ask("dismiss", id=id, by=user_name(), why=why))


@click.command()
@_id
def confirm_command(id: int) -> None:
    """Vouch for an unproven fix, which makes it a precedent."""
    say(ask("confirm", id=id, by=user_name()))


@click.command()
@_id
@_why
def undo_command(id: int, why: str) -> None:
    """Take a kept fix back, and withdraw what it taught."""
    say(ask("undo", id=id, by=user_name(), why=why))


@click.command()
@_id
def edit_command(id: int) -> None:
    """Open the failing line in $EDITOR. Saving starts a trial."""
    command = editor.edit_command(ask("incident", id=id))
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise MenddError(f"Cannot run {command[0]}: {error.strerror}. Set $EDITOR.") from error
