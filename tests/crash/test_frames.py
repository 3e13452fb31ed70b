from pathlib import Path

import pytest

from mendd.crash.read import MOST_FRAMES, guess_root, read_crash


def log_through(*files):
    frames = "".join(f'  File "{file}", line 3, in work\n    go()\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}ValueError: no\n".encode()


@pytest.mark.parametrize(
    ("root", "printed", "own"),
    [
        ("/srv/app", "/srv/app/a/../b.py", "b.py"),
        ("/srv/app", "./jobs/b.py", "jobs/b.py"),
        ("/srv/app", "/srv/app/lib/env/b.py", "lib/env/b.py"),
        ("/usr/lib/acme", "/usr/lib/acme/b.py", "b.py"),
        ("/home/venv/app", "/home/venv/app/b.py", "b.py"),
        ("/", "/srv/b.py", "srv/b.py"),
        ("/srv/app", "/srv/app/../other/b.py", None),
        ("/srv/app", "../b.py", None),
        ("/srv/app", "/srv/application/b.py", None),
        ("/srv/app", "/srv/app/env/bin/flask", None),
        ("/srv/app", "/srv/app/py/lib/python3.12/json/decoder.py", None),
        ("/srv/app", "/srv/app/node_modules/a/b.py", None),
        ("/srv/app", "<string>", None),
        ("/srv/app", "pandas/_libs/index.pyx", None),
        ("/", "<frozen os>", None),
        ("/", "/usr/lib/python3/dist-packages/a.py", None),
        ("/", "/usr/local/bin/gunicorn", None),
    ],
)
def test_only_the_services_files_are_its_own(root, printed, own):
    assert read_crash(log_through(printed), root=Path(root)).file == own


def test_a_launcher_in_an_environment_of_any_name_is_not_own():
    log = log_through("/srv/app/rt/bin/tool", "/srv/app/rt/lib/python3.11/site-packages/t.py")
    assert read_crash(log, root=Path("/srv/app")).file is None


def test_the_culprit_outlasts_the_limit_on_frames():
    log = log_through("/srv/app/a.py", *["/usr/lib/python3.11/copy.py"] * 500)
    crash = read_crash(log, root=Path("/srv/app"))
    assert (crash.file, len(crash.frames)) == ("a.py", MOST_FRAMES)


def test_a_crash_after_megabytes_of_output_is_found():
    log = b"served a request\n" * 300_000 + log_through("/srv/app/a.py")
    assert read_crash(log, root=Path("/srv/app")).file == "a.py"


@pytest.mark.parametrize(
    ("printed", "marked"),
    [
        ("    x = f(\n        ~^\n        1,\n    ...<3 lines>...\n    )\n    ^\n", "f("),
        ("    x = '日本' + n\n        ~~~~~~~^~~\n", "'日本' + n"),
    ],
)
def test_the_span_lies_within_the_first_source_line(printed, marked):
    log = log_through("a.py").replace(b"    go()\n", printed.encode())
    frame = read_crash(log, root=Path("/srv/app")).culprit
    assert frame.source[slice(*frame.span)] == marked


def test_a_traceback_whose_lines_were_stripped_is_read():
    lines = log_through("a.py", "b.py").splitlines()
    log = b"\n".join(b"[07:45:30: WARNING/MainProcess] " + line.strip() for line in lines)
    crash = read_crash(log, root=Path("/srv/app"))
    assert (crash.type, crash.file, crash.culprit.source) == ("ValueError", "b.py", "go()")


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["/opt/x/main.py", "/opt/x/a/b.py", "/usr/lib/python3.11/re.py"], "/opt/x"),
        (["/opt/x/.venv/bin/run", "<frozen runpy>", "/opt/x/a/b.py"], "/opt/x/a"),
        (["/usr/lib/acme/b.py"], "/usr/lib/acme"),
        (["main.py"], "/"),
    ],
)
def test_the_guessed_root_holds_the_culprit(files, root):
    log = log_through(*files)
    assert guess_root(log) == Path(root)
    assert read_crash(log, root=guess_root(log)).file
