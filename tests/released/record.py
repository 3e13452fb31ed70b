"""Make the files beside this one, by running release 0.1.0 (commit 6855897).

Run it with the Python of an environment in which that release is installed:

    RELEASE/.venv/bin/python tests/released/record.py

What it made is checked in, and is never edited to make a test pass.
"""

import contextlib
import inspect
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from unittest.mock import MagicMock

import surface
from surface import HERE, ROOT

import mendd
from mendd.control.client import call
from mendd.daemon import api

CLOCK = "import time\n\n\ndef {0}():\n    return time.clock()\n\n\n{0}()\ntime.sleep({1})\n"
UNKNOWN = 'raise RuntimeError("the {0} is dry")\n'
IDLE = "import time\n\n\ndef rarely():\n    return time.clock()\n\n\ntime.sleep(600)\n"
LESSONS = (
    (CLOCK.format("began", 0), "time.clock", "time.perf_counter"),
    ('print({"a": 1}.has_key("a"))\n', '{"a": 1}.has_key("a")', '"a" in {"a": 1}'),
)
# In the order of their incidents: the code, the settings, and the state to wait for.
SERVICES = {
    "api": (CLOCK.format("opened", 600), 'heal = "auto"', "healed"),
    "web": (CLOCK.format("served", 600), 'heal = "auto"', "healed"),
    "asks": (CLOCK.format("asked", 600), "", "proposed"),
    "refused": (CLOCK.format("tried", 600), "", "proposed"),
    "unknown": (UNKNOWN.format("pump"), "", "needs-human"),
    "dismissed": (UNKNOWN.format("well"), "", "needs-human"),
    "job": (CLOCK.format("ran", 0), 'restart = "never"', "proposed"),
    "slow": (CLOCK.format("waited", 600), 'heal = "auto"\nwindow = 600', "trial"),
    "idle": (IDLE, 'ready = { command = "true" }', None),
}
DEFAULTS = """\
[defaults]
autostart = false
window = 1

[heal]
keep_backups = "3650d"

[memory]
project = "shop"
"""


def run(root, *arguments):
    command = [Path(sys.executable).with_name("mendd"), *map(str, arguments)]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done
    return done.stdout


@contextlib.contextmanager
def daemon(root):
    run(root, "up", "-d")
    try:
        yield lambda op, **arguments: call(root / ".mendd/control.sock", op, **arguments)
    finally:
        run(root, "down")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def write_project(root):
    config = DEFAULTS
    for name, (code, settings, _) in SERVICES.items():
        (root / name).mkdir(parents=True)
        (root / name / "main.py").write_text(code)
        table = f'[services.{name}]\ncommand = "python3 main.py"\ncwd = "{name}"\n{settings}'
        config += f"\n{table.strip()}\n"
    (root / "config.toml").write_text(config)
    before, after, log = (root / name for name in ("before.py", "after.py", "crash.log"))
    for code, old, new in reversed(LESSONS):
        before.write_text(code)
        after.write_text(code.replace(old, new))
        log.write_bytes(subprocess.run([sys.executable, before], capture_output=True).stderr)
        run(root, "precedents", "add", "--crash", log, "--before", before, "--after", after)
    before.unlink()
    after.unlink()
    oldest = json.loads(run(root, "precedents", "search", "has_key", "--json"))[0]["id"]
    run(root, "precedents", "retract", oldest, "--why", "no Python 2 is left")


def live(root):
    """Use the project, and save it in mid-trial, as a power cut would leave it."""
    with daemon(root) as ask:
        for name, (_, _, state) in SERVICES.items():
            ask("start", names=[name], wait=False)
            wait_for(lambda name=name, state=state: _state(ask, name) == state)
        run(root, "reject", 4, "--why", "it is certified as it is")
        run(root, "dismiss", 6, "--why", "it is being replaced")
        run(root, "approve", 7)
        run(root, "rules", "leave", "idle/main.py::rarely", "--why", "the auditors have seen it")
        wait_for(lambda: len(list(root.glob("rules/*.toml"))) == 2)
        (root / "idle/main.py").write_text(IDLE.replace("clock()", "clock() + 1"))  # for the audit
        run(root, "precedents", "export", "export.toml")
        save(root)


def _state(ask, service):
    return next((each["state"] for each in ask("incidents") if each["service"] == service), None)


def save(root):
    project, host = HERE / "project", socket.gethostname()
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(root, project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for path in (path for path in project.rglob("*") if path.is_file()):
        text = path.read_text().replace(str(root), ROOT)
        path.write_text(text.replace(f'"{host}"', '"shop-1"'))
    copy = sqlite3.connect(":memory:")
    with contextlib.closing(sqlite3.connect(root / ".mendd/mendd.db")) as database:
        database.backup(copy)
    surface.replace_everywhere(copy, str(root), ROOT)
    surface.replace_everywhere(copy, f'"{host}"', '"shop-1"')
    (version,) = copy.execute("PRAGMA user_version").fetchone()
    lines = ["PRAGMA journal_mode = WAL;", f"PRAGMA user_version = {version};", *copy.iterdump()]
    (HERE / "database.sql").write_text("\n".join(lines) + "\n")


def operations():
    """For each, its arguments, with their defaults."""
    found = {}
    for op, handler in api.handlers(MagicMock()).items():
        parameters = {} if isinstance(handler, MagicMock) else inspect.signature(handler).parameters
        found[op] = {
            name: "required" if each.default is each.empty else each.default
            for name, each in parameters.items()
        }
    return found


def pack_keeper():
    """The modules that the release's keeper loads, in a form that Python can import."""
    packages = Path(mendd.__file__).parents[1]
    code = (
        "import sys; sys.path.append(sys.argv[1]); import mendd.process.keeper.main; "
        "print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('mendd')), sep='\\n')"
    )
    files = subprocess.check_output([sys.executable, "-I", "-S", "-c", code, packages], text=True)
    with zipfile.ZipFile(HERE / "keeper.zip", "w") as archive:
        for file in sorted(map(Path, files.splitlines())):
            entry = zipfile.ZipInfo(str(file.relative_to(packages)))
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)


def main():
    os.environ["SUDO_USER"] = os.environ["LOGNAME"] = "operator"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first").resolve(), Path(scratch, "second").resolve()
        write_project(first)
        live(first)
        surface.unpack(second)
        with daemon(second):
            answers = surface.answers(second)
        keys = sorted(surface.keys(json.loads(run(second, "schema"))))
    offered = {"commands": surface.commands(), "keys": keys, "operations": operations()}
    for name, tables in (("offered", offered), ("answers", answers)):
        (HERE / f"{name}.json").write_text(_a_line_each(tables))
    pack_keeper()


def _a_line_each(tables):
    """JSON that is short enough to scroll through."""

    def table(rows):
        if isinstance(rows, list):
            return json.dumps(rows, indent=2)
        return "{\n" + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"

    return "{" + ",\n".join(f'"{name}": {table(rows)}' for name, rows in tables.items()) + "}\n"


if __name__ == "__main__":
    main()
