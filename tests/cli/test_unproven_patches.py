"""A patch that was never judged does not stay on disk unannounced."""

import json
import os
import resource
import signal

import pytest

from support.healing import broken_service, source, teach_rename, wait_on_trial


def patch_findings(project, status):
    checks = json.loads(project.mendd("doctor", "--json", status=status).stdout)["checks"]
    return [each["message"] for each in checks if each["check"] == "patches"]


@pytest.fixture
def killed_in_mid_trial(project):
    """The file, and what it held before."""
    teach_rename(project)
    settings = broken_service(project, window=600)
    before = source(project)
    project.up(app=settings)
    wait_on_trial(project)
    assert patch_findings(project, status=0) == []
    daemon = project.call("ping")["pid"]
    os.kill(daemon, signal.SIGSTOP)  # so that it cannot tidy up after its keeper
    project.kill_keeper()
    os.kill(daemon, signal.SIGKILL)
    assert source(project) != before
    return project.root / "app/main.py", before


def test_status_and_doctor_name_the_file_and_down_restores_it(project, killed_in_mid_trial):
    file, before = killed_in_mid_trial
    for arguments in (["status"], ["status", "--json"]):
        done = project.mendd(*arguments, status=3)
        assert (done.stdout, f"Warning: {file} still holds" in done.stderr) == ("", True)
    (message,) = patch_findings(project, status=1)
    assert str(file) in message

    assert "Restored 1 file" in project.mendd("down").stdout
    assert file.read_bytes() == before
    assert "Warning" not in project.mendd("status", status=3).stderr
    project.mendd("down", status=3)


def test_down_fails_and_names_a_file_that_it_cannot_restore(project, killed_in_mid_trial):
    file, before = killed_in_mid_trial
    for spare in file.parent.glob(".*"):  # the copy that would restore it without a write
        spare.unlink()
    full_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    assert f"{file} still holds" in project.mendd("down", status=1, **full_disk).stderr
    assert file.read_bytes() != before

    project.mendd("down")
    assert file.read_bytes() == before
