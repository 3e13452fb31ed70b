"""`status`. What only one form of its output needs is imported when that form is asked for."""

import click

from mendd.cli.common import ask, complete_service, json_option, print_json


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_service)
@json_option
def status_command(names: tuple[str, ...], as_json: bool) -> None:
    """Show each service's state, uptime, restarts, CPU and memory."""
    import msgspec

    from mendd.protocol import ops

    status = ask(ops.Status(fresh=not as_json))
    if names:
        chosen = ask(ops.LogFiles(list(names)))
        status.services[:] = [row for row in status.services if row.name in chosen]
    if as_json:
        print_json(msgspec.to_builtins(status))
    else:
        from mendd.cli.status_table import print_status

        print_status(status)
