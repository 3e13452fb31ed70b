"""The store's tests again, on a real SQLite 3.26, as RHEL 8 has. Needs micromamba and cc."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.servers, pytest.mark.timeout(900)]

# Between them, these run the statements in store/, also through a real daemon.
TESTS = ("store", "learn", "notify", "released", "cli/test_precedents_commands.py")
# A Python built against a later SQLite links to these two. mendd calls neither.
STUBS = "int sqlite3_serialize(void) { return 0; }\nint sqlite3_deserialize(void) { return 1; }\n"


@pytest.fixture
def old_sqlite(tmp_path):
    """An environment in which Python loads it."""
    if missing := [tool for tool in ("micromamba", "cc") if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    prefix, stubs = tmp_path / "sqlite", tmp_path / "stubs.so"
    install = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "sqlite=3.26"]
    subprocess.run(install, check=True)
    build = ["cc", "-shared", "-fPIC", "-x", "c", "-o", stubs, "-"]
    subprocess.run(build, input=STUBS, text=True, check=True)
    return os.environ | {"LD_PRELOAD": f"{stubs} {prefix / 'lib/libsqlite3.so.0'}"}


def test_the_store_works_on_the_oldest_sqlite(old_sqlite):
    def python(*arguments):
        command, tests = [sys.executable, *arguments], Path(__file__).parents[1]
        return subprocess.run(command, env=old_sqlite, cwd=tests, capture_output=True, text=True)

    assert python("-c", "import sqlite3; print(sqlite3.sqlite_version)").stdout == "3.26.0\n"
    done = python("-m", "pytest", "-q", "--tb=short", *TESTS)
    assert done.returncode == 0, done.stdout[-10_000:]
