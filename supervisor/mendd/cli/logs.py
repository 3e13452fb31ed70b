"""`logs`. It reads the files itself, so it works without a daemon and cannot slow one."""

import time
from pathlib import Path

import click

from mendd.cli.common import complete_service, current_home
from mendd.control.client import call
from mendd.errors import NoDaemon
from mendd.home import Home
from mendd.process.log_reader import Follower, tail
from mendd.text import plain

_COLOURS = ("cyan", "yellow", "green", "magenta", "blue")
_LOOK_AGAIN = 0.1  # seconds


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_service)
@click.option("-f", "--follow", is_flag=True, help="Keep printing as more is written.")
@click.option(
    "-n",
    "--lines",
    default=100,
    show_default=True,
    type=click.IntRange(0, 10**7),
    help="Of each log.",
)
def logs_command(names: tuple[str, ...], follow: bool, lines: int) -> None:
    """Print the end of services' logs; of all, if none is named."""
    files = _log_files(current_home(), list(names or ["all"]))
    width = max(map(len, files), default=0)
    prefixes = {
        name: click.style(f"{name:{width}} | ", _COLOURS[n % len(_COLOURS)])
        if len(files) > 1
        else ""
        for n, name in enumerate(files)
    }
    followers = {name: Follower(path) for name, path in files.items()} if follow else {}
    for name, path in files.items():
        _show(tail(path, lines, end=followers[name].start if follow else None), prefixes[name])
    try:
        while follow:
            shown = [_show(follower.read(), prefixes[name]) for name, follower in followers.items()]
            if not any(shown):
                time.sleep(_LOOK_AGAIN)
    except KeyboardInterrupt:
        pass


def _show(data: bytes, prefix: str) -> bool:
    if data:
        text = plain(data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n"))
        click.echo(prefix + text.removesuffix("\n").replace("\n", "\n" + prefix))
    return bool(data)


def _log_files(home: Home, names: list[str]) -> dict[str, Path]:
    try:
        return {
            name: Path(path) for name, path in call(home.socket, "log-files", names=names).items()
        }
    except NoDaemon:
        found = {
            path.stem: path
            for path in sorted(home.logs.glob("*.log"))
            if {path.stem, path.stem.partition(":")[0], "all"}.intersection(names)
        }
        if not found:
            raise
        return found
