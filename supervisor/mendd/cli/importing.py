"""`mendd import`."""

import os
from pathlib import Path

import click

from mendd.cli.common import say


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--env", "env_name", metavar="NAME", help="For pm2: also apply each app's env_NAME.")
def import_command(file: Path, env_name: str | None) -> None:
    """Print a supervisord, Procfile or pm2 file as mendd's TOML.

    Each setting that cannot be carried over gets a warning on standard error.

    \b
      mendd import supervisord.conf > config.toml
    """
    from mendd.config.importers.convert import convert

    imported = convert(file, os.environ, env_name)
    for warning in imported.warnings:
        say(f"warning: {' '.join(warning.splitlines())}", err=True)
    click.echo(imported.toml.encode(), nl=False)  # TOML is UTF-8, whatever the locale
