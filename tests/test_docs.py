"""The manual says what the program does. Run this file to write docs/commands.md anew."""

import re
from pathlib import Path
from unittest.mock import MagicMock

import click
import pytest

from mendd.cli.main import SECTIONS, cli
from mendd.config.load import parse_config
from mendd.daemon import api

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
INTRODUCTION = """\
# Commands

`mendd [-c FILE] COMMAND`. FILE defaults to `config.toml`, looked for here and then upward. \
`mendd COMMAND --help` says more.

| Exit status | Meaning |
|---|---|
| 0 | Done. |
| 1 | Failed, or found something. |
| 2 | Bad usage or configuration. |
| 3 | No daemon. |

`status` gives 0 whatever the states are. `start` and `restart` give 1 if a service does not stay \
up. Commands that only talk to the daemon need the file's place, not its contents, so they work \
while it is broken. Those under Remember and Set up, and `logs` and `backups`, need no daemon.
"""


def rows(name, command):
    if not isinstance(command, click.Group) or command.params:
        yield row(name, command)
    for child in getattr(command, "commands", {}).values():
        yield from rows(f"{name} {child.name}", child)


def row(name, command):
    context = click.Context(command, info_name=name)
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    usage = " ".join([name, *(piece for p in arguments for piece in p.get_usage_pieces(context))])
    records = filter(
        None, (p.get_help_record(context) for p in command.params if p not in arguments)
    )
    options = "<br>".join(f"`{flag}` {text}".strip() for flag, text in records)
    cells = (f"`{usage}`", command.get_short_help_str(200), options)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def reference():
    lines = [INTRODUCTION.rstrip()]
    for title, names in SECTIONS.items():
        lines += ["", f"## {title}", "", "| Command | Does | Options |", "|---|---|---|"]
        lines += (line for name in names for line in rows(name, cli.get_command(None, name)))
    return "\n".join(lines) + "\n"


def test_the_reference_has_every_command_and_option():
    assert (ROOT / "docs/commands.md").read_text() == reference()


def test_the_protocol_page_has_every_operation_and_argument():
    page = (ROOT / "docs/protocol.md").read_text()
    table = re.findall(r"^\| `([a-z-]+)` \|([^|]*)\|.*\|$", page, re.MULTILINE)
    documented = {op: set(re.findall(r"`(\w+)`", cell)) for op, cell in table if op != "op"}
    routes = api.supervising(*[MagicMock()] * 4) + api.healing(MagicMock(), MagicMock())
    routes += api.deploying(MagicMock())
    assert documented == {op.wire_name(): set(op.__struct_fields__) for op, _ in routes}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/recipes.md"])
def test_the_configurations_that_a_new_user_copies_load(name, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert parse_config(example, tmp_path / "config.toml", {}).services


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference())
