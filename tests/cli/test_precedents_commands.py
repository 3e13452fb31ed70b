"""`precedents` and `explain`, with no daemon."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mendd.cli.crash_log import TAIL
from mendd.cli.main import cli
from mendd.errors import BadInput, MenddError
from support.lessons import CLOCK, ZERO, log_of
from support.repository import Repository

BEFORE = "import time\n\nstarted = time.clock()  # café\n"
AFTER = BEFORE.replace("clock", "perf_counter")
LOG = log_of(CLOCK, "started = time.clock()  # café", 77, "/elsewhere/main.py")
ADD = ("precedents", "add", "--crash", "crash.log", "--before", "old.py", "--after", "new.py")


def mendd(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def listed():
    return [each["id"] for each in json.loads(mendd("precedents", "list", "--json"))]


def gate(*options):
    return json.loads(mendd("explain", "crash.log", "--json", *options))["gate"]


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    def move_to(name):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        files = {"config.toml": "", "old.py": BEFORE, "new.py": AFTER, "crash.log": LOG}
        for file, text in files.items():
            Path(file).write_text(text)

    return move_to


@pytest.fixture(autouse=True)
def project(move_to):
    move_to("shop")


def test_a_taught_fix_opens_the_gate_until_it_is_retracted():
    assert (listed(), gate()["open"]) == ([], False)
    mendd(*ADD)
    assert "Already known" in mendd(*ADD)
    (id,) = listed()
    assert gate()["precedents"] == [id]
    assert "+started = time.perf_counter()" in mendd("precedents", "show", id[:5])
    assert id in mendd("precedents", "search", "Perf_Counter")
    mendd("precedents", "retract", id[:5], "--why", "measures the wrong thing")
    assert (listed(), gate()["open"]) == ([], False)
    assert "the wrong thing" in mendd("precedents", "show", id)
    with pytest.raises(MenddError, match="retracted"):
        mendd(*ADD)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_files_are_read_as_people_save_them(encoding):
    mendd(*ADD)
    for name, text in (("old.py", BEFORE), ("new.py", AFTER)):
        coding = "# coding: latin-1\n" * (encoding == "latin-1")
        Path(name).write_text(coding + text, encoding=encoding, newline="\r\n")
    assert "Already known" in mendd(*ADD)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("crash.log", "all is well\n", "crash.log: shows no crash"),
        ("crash.log", log_of("ConnectionRefusedError: [Errno 111] refused"), "environment"),
        ("new.py", BEFORE, "are the same"),
        ("new.py", "import time\nstarted = (\n", "new.py, line 2"),
    ],
)
def test_a_bad_lesson_is_refused(file, text, words):
    Path(file).write_text(text)
    with pytest.raises(BadInput, match=words):
        mendd(*ADD)
    assert listed() == []


def test_a_file_for_a_newer_python_can_still_be_taught():
    for name, text in (("old.py", BEFORE), ("new.py", AFTER)):
        Path(name).write_text(text + "syntax of the future\n")
    mendd(*ADD)
    assert gate()["open"]


def test_scope_limits_where_the_gate_opens():
    mendd(*ADD, "--service", "api")
    assert [gate("--service", name)["open"] for name in ("api", "web")] == [True, False]
    mendd("precedents", "scope", listed()[0], "project")
    assert gate("--service", "web")["open"]


def test_memory_survives_a_renamed_folder(tmp_path):
    mendd(*ADD)
    shutil.move(tmp_path / "shop", tmp_path / "store")
    assert gate()["open"] and listed()


def test_seeding_twice_adds_nothing_and_brings_back_nothing():
    mendd("precedents", "seed")
    first, *rest = listed()
    mendd("precedents", "retract", first, "--why", "not here")
    assert "Added 0" in mendd("precedents", "seed")
    assert listed() == rest and gate()["open"]


@pytest.mark.parametrize("target", ["../all.toml", "../folder"])
def test_an_export_carries_fixes_and_retractions_to_another_project(move_to, target):
    mendd(*ADD)
    mendd("precedents", "export", target)
    move_to("blog")
    mendd("precedents", "import", target)
    assert gate()["open"]
    mendd("precedents", "retract", listed()[0], "--why", "wrong")
    mendd("precedents", "export", target)
    move_to("wiki")
    mendd(*ADD)
    mendd("precedents", "import", target)
    assert listed() == []


def test_one_bad_file_stops_the_whole_import(move_to):
    mendd(*ADD)
    mendd("precedents", "export", "../folder")
    move_to("blog")
    Path("../folder/zz.toml").write_text("format = 99\n")
    with pytest.raises(BadInput, match=r"zz\.toml: written by a newer"):
        mendd("precedents", "import", "../folder")
    assert listed() == []


def test_export_overwrites_only_an_export():
    with pytest.raises(BadInput, match="not an export"):
        mendd("precedents", "export", "old.py")
    assert Path("old.py").read_text() == BEFORE


def test_from_git_learns_once_and_a_dry_run_learns_nothing():
    repo = Repository(Path("repo"))
    repo.commit("Start", BEFORE)
    repo.commit("Fix AttributeError", AFTER)
    repo.commit("Mention a \x1b[2JKeyError", "notes", "notes.txt")
    said = mendd("precedents", "from-git", "repo", "--dry-run")
    assert "Would add 1" in said
    assert "KeyError\n  It edits no Python file" in said
    assert "\x1b" not in said
    assert listed() == []
    assert "Added 1" in mendd("precedents", "from-git", "repo")
    assert "Added 0" in mendd("precedents", "from-git", "repo")
    assert gate()["open"]
    with pytest.raises(BadInput, match="missing"):
        mendd("precedents", "from-git", "missing")


def test_explain_changes_nothing():
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    for _ in range(2):
        before = everything()
        assert "main.py:77" in mendd("explain", "crash.log")
        assert everything() == before
        mendd(*ADD)


@pytest.mark.parametrize("broken", ["config.toml", ".mendd/mendd.db"])
def test_explain_still_answers_when_the_project_is_broken(broken):
    mendd(*ADD)
    Path(broken).write_text("[broken" * 100)
    assert gate()["open"] == (broken == "config.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_explain_reads_the_end_of_a_huge_log_in_any_encoding(encoding):
    Path("crash.log").write_text(("x" * 999 + "\n") * (TAIL // 900) + LOG, encoding=encoding)
    seen = json.loads(mendd("explain", "crash.log", "--root", "/elsewhere", "--json"))
    assert (seen["type"], seen["file"], seen["line"]) == ("AttributeError", "main.py", 77)


def test_explain_reads_a_log_that_was_emptied_under_its_writer():
    Path("crash.log").write_text("\0" * 5000 + "\n" + LOG)
    assert json.loads(mendd("explain", "crash.log", "--json"))["type"] == "AttributeError"


def test_explain_reads_a_pipe_without_a_configuration_and_prints_no_escapes(tmp_path):
    log = log_of(f"{ZERO} \x1b]0;title\x07[/etc/x]").encode()
    command = [sys.executable, "-m", "mendd", "explain", "-", "--exit-status", "1"]
    done = subprocess.run(command, input=log, cwd=tmp_path, capture_output=True, check=True)
    assert b"[/etc/x]" in done.stdout and b"\x1b" not in done.stdout


def test_a_fix_is_marked_as_it_is_taught_or_afterwards(move_to):
    assert "It is unmarked" in mendd(*ADD)
    (id,) = listed()
    assert "now equivalent" in mendd(*ADD, "--equivalent")
    assert "equivalent" in mendd("precedents", "list")
    exported = mendd("precedents", "export")
    assert "now a choice" in mendd("precedents", "mark", id[:6], "CHOICE")
    Path("vouched.toml").write_text(exported)
    mendd("precedents", "import", "vouched.toml")
    assert "a choice" in mendd("precedents", "show", id)
    mendd("precedents", "export", "../choice.toml")
    move_to("other")
    assert json.loads(mendd(*ADD, "--equivalent", "--json"))["meaning"] == "equivalent"
    assert "1 of them newly marked" in mendd("precedents", "import", "../choice.toml")
    assert CliRunner().invoke(cli, [*ADD, "--equivalent", "--choice"]).exit_code == 2


def test_the_starter_pack_passes_the_audit():
    mendd("precedents", "seed")
    assert "in order" in mendd("memory", "audit")
