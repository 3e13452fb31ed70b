"""The database is examined while a daemon writes to it."""

import subprocess
import sys

from mendd.store.inspection import examine

WRITER = """
import pathlib, sys
from mendd.store.database import Store

store = Store(pathlib.Path(sys.argv[1]))
store.run("PRAGMA synchronous = OFF")
store.run("CREATE TABLE counter AS SELECT 0 AS n")
print("writing", flush=True)
while True:
    store.run("UPDATE counter SET n = n + 1")
"""


def test_a_database_that_is_being_written_is_sound(tmp_path):
    path = tmp_path / "mendd.db"
    with subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE) as writer:
        try:
            assert writer.stdout.readline() == b"writing\n"
            verdicts = {examine(path) for _ in range(2000)}
        finally:
            writer.kill()
    assert [said for is_fit, said in verdicts if not is_fit] == []
