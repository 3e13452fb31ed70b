"""`tui`."""

import click

from mendd.cli.common import ask, current_home
from mendd.protocol import ops


@click.command()
def tui_command() -> None:
    """Open the terminal interface. Quitting it stops nothing."""
    from mendd_tui.app import run

    ask(ops.Ping())
    run(current_home().socket)
