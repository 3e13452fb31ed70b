"""What most commands need. Keep its imports light: `status` pays for them."""

import contextlib
import json
from pathlib import Path
from typing import Any

import click

from mendd.base.text import plain
from mendd.errors import MenddError, NoDaemon
from mendd.home import Home, find_home
from mendd.protocol.client import call

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def given_config() -> Path | None:
    path: Path | None = click.get_current_context().find_root().params.get("config")
    return path


def current_home() -> Home:
    return find_home(given_config())


def say(text: str, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))


def announce_memory_change(home: Home) -> bool:
    """Have the daemon judge its open incidents again. False if none is running."""
    with contextlib.suppress(NoDaemon):
        call(home.socket, "memory-changed")
        return True
    return False


def ask(op: str, /, **arguments: Any) -> Any:
    """One request to this project's daemon."""
    return call(current_home().socket, op, **arguments)


def complete_service(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    with contextlib.suppress(MenddError):
        home = find_home(ctx.find_root().params.get("config"))
        names = call(home.socket, "log-files", names=["all"])
        known = dict.fromkeys([*(name.partition(":")[0] for name in names), *names, "all"])
        return [name for name in known if name.startswith(typed)]
    return []
