import os

import pytest

from mendd.process.keeper.logfile import LogFile
from mendd.process.log_reader import Follower, read_from, tail


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.log"


@pytest.fixture
def open_log(path):
    opened = []

    def open_log(max_size, backups, report=pytest.fail):
        opened.append(LogFile(str(path), max_size, backups, report))
        return opened[-1]

    yield open_log
    for log in opened:
        log.close()


def contents(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def test_only_the_newest_backups_are_kept_and_only_an_overlong_line_is_split(path, open_log):
    open_log(6, 2).write(b"one\ntwo\nsix\n0123456789\n")

    assert contents(path) == {"app.log.2": b"six\n", "app.log.1": b"012345", "app.log": b"6789\n"}


def test_rotation_keeps_a_mode_that_a_person_has_set(path, open_log):
    log = open_log(4, 1)
    path.chmod(0o400)

    log.write(b"one\ntwo\n")

    assert path.stat().st_mode & 0o777 == 0o400


def test_a_log_that_cannot_be_rotated_grows_and_says_so_once(path, open_log):
    reports = []
    log = open_log(4, 1, reports.append)
    os.mkdir(f"{path}.1")

    for line in (b"one\n", b"two\n", b"six\n"):
        log.write(line)

    assert path.read_bytes() == b"one\ntwo\nsix\n"
    assert len(reports) == 1 and "cannot be rotated" in reports[0]


def test_a_follower_skips_no_file_in_the_middle_of_a_rotation(path, open_log):
    log, follower = open_log(2, 9), Follower(path)
    log.write(b"1\n2\n3\n4\n5\n")
    for number in (4, 3, 2):  # The writer has got this far in moving them up.
        os.rename(f"{path}.{number}", f"{path}.{number + 1}")

    assert b"".join(iter(follower.read, b"")) == b"1\n2\n3\n4\n5\n"
    assert tail(path, 4) == b"2\n3\n4\n5\n"


def test_a_viewer_gets_what_is_new_across_several_rotations(path, open_log):
    log = open_log(4, 9)
    log.write(b"1\n")
    _, cursor, _ = read_from(path, None, 100)

    log.write(b"2\n3\n4\n5\n6\n7\n")
    data, cursor, skipped = read_from(path, cursor, 100)

    assert (data, skipped) == (b"2\n3\n4\n5\n6\n7\n", False)
    assert read_from(path, cursor, 100) == (b"", cursor, False)
