import shutil

import click


def rule():
    columns, _ = shutil.get_terminal_size()
    return "-" * columns


click.echo(rule())
