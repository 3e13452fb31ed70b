"""What a user can see of mendd. This runs under release 0.1.0 and under today's code alike."""

import contextlib
import hashlib
import json
import shutil
import sqlite3
from pathlib import Path

import click
from click.testing import CliRunner

from mendd.cli.main import cli
from mendd.control.client import call

HERE = Path(__file__).parent
ROOT = "/srv/shop"  # where the checked-in project says that it is

_COMMANDS = (
    "status",
    "incidents",
    "incidents 1",
    "feed -n 1",
    "backups list",
    "explain crash.log",
    "precedents list",
    "precedents search clock",
    "precedents show {precedent}",
    "memory audit",
    "memory ask clock",
    "memory consolidate --dry-run",
    "rules list",
    "rules check",
    "rules corrections",
    "review idle/main.py",
    "report --weeks 1",
    "doctor",
)
REQUESTS = (
    ("ping", {}),
    ("incidents", {"states": [], "limit": 100}),
    ("incident", {"id": 1}),
    ("diff", {"id": 1, "attempt": 1}),
    ("precedents", {"search": "", "limit": 100}),
    ("report", {"weeks": 1}),
    ("consolidate", {"dry_run": True}),
    ("feed", {"limit": 2, "after": 0}),
    ("reload", {}),
    ("start", {"names": ["idle"], "wait": True}),
    ("restart", {"names": ["idle"], "wait": True}),
    ("signal", {"names": ["idle"], "signal": "CONT"}),
    ("status", {"fresh": False}),
    ("log-files", {"names": ["idle"]}),
    ("logs", {"name": "idle", "cursor": None, "lines": 5}),
    ("stop", {"names": ["idle"]}),
    ("memory-changed", {}),
)


def unpack(root):
    """Put the checked-in project at `root`, as if it had always been there."""
    shutil.copytree(HERE / "project", root, dirs_exist_ok=True)
    for path in (path for path in root.rglob("*") if path.is_file()):
        path.write_text(path.read_text().replace(ROOT, str(root)))
    (root / ".mendd").mkdir(mode=0o700)
    with contextlib.closing(sqlite3.connect(root / ".mendd/mendd.db")) as database:
        database.executescript((HERE / "database.sql").read_text())
        replace_everywhere(database, ROOT, str(root))
        for row, doc in database.execute("SELECT rowid, doc FROM attempts").fetchall():
            database.execute("UPDATE attempts SET patch = ? WHERE rowid = ?", (_patch(doc), row))
        database.commit()


def _patch(doc):
    """The release's digest of a change in one place, for an attempt of one step."""
    attempt = json.loads(doc)
    files = [(step["file"], (step["before"], step["after"])) for step in attempt["steps"]]
    return hashlib.sha256(repr((attempt["root"], files)).encode()).hexdigest()


def replace_everywhere(database, old, new):
    tables = "sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    for table, column in database.execute(f"SELECT t.name, c.name FROM {tables}").fetchall():
        for kind in ("text", "blob"):
            database.execute(
                f"UPDATE {table} SET {column} = CAST(replace({column}, ?1, ?2) AS {kind})"
                f" WHERE typeof({column}) = '{kind}' AND instr(CAST({column} AS text), ?1)",
                (old, new),
            )


def answers(root):
    """Those of the socket and of `--json`, from an unpacked project whose daemon is up."""
    socket = root / ".mendd/control.sock"
    found = {"socket": {op: call(socket, op, **arguments) for op, arguments in REQUESTS}}
    found["json"], precedent = {}, found["socket"]["incident"]["attempts"][0]["precedents"][0]
    for command in _COMMANDS:
        with contextlib.chdir(root):
            words = [*command.format(precedent=precedent).split(), "--json"]
            done = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert done.stdout, done.stderr
        found["json"][command] = json.loads(done.stdout)
    return json.loads(json.dumps(found).replace(str(root), ROOT))


def commands(command=cli, name="mendd"):
    """For each command, its parameters: flags by their spelling, and arguments by position."""
    context, found = click.Context(command), {name: {}}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        takes = 0 if getattr(each, "is_flag", False) else each.nargs
        choices = list(getattr(each.type, "choices", ()))
        for key in [f"#{arguments.index(each) + 1}"] if each in arguments else each.opts:
            found[name][key] = {"takes": takes, "required": each.required, "choices": choices}
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= commands(command.get_command(context, child), f"{name} {child}")
    return found


def keys(schema, path=""):
    """Each key in the output of `mendd schema`, and each word that a key may be set to."""
    if isinstance(schema, list):
        return {key for each in schema for key in keys(each, path)}
    if not isinstance(schema, dict):
        return set()
    found = {f"{path} = {word}" for word in schema.get("enum", ())}
    for name, inner in (schema.get("properties", {}) | schema.get("definitions", {})).items():
        found |= {f"{path}.{name}", *keys(inner, f"{path}.{name}")}
    nested = ("anyOf", "oneOf", "allOf", "items", "additionalProperties")
    return found | keys([schema.get(name) for name in nested], path)
