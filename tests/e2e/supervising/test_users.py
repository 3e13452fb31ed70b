import os
import subprocess

import pytest

from support.project import wait_for
from support.supervising import IDLE, needs_root, nobody, pid_of, until_file, wait_log

pytestmark = needs_root


@pytest.fixture
def project(public_project):
    return public_project


def test_a_service_has_its_users_ids_groups_and_home(project):
    user = nobody()
    project.configure(
        app={"command": 'id -u; id -g; id -G; echo "$HOME $USER"', "user": user.pw_name},
        unknown={"command": IDLE, "user": "no-such-user"},
    )
    project.mendd("up", "--detach", extra_groups=[12345])
    project.wait_state("app", "done")

    groups = " ".join(map(str, os.getgrouplist(user.pw_name, user.pw_gid)))
    expected = [str(user.pw_uid), str(user.pw_gid), groups, f"{user.pw_dir} {user.pw_name}"]
    assert project.log("app").splitlines() == expected
    wait_for(lambda: "no user 'no-such-user'" in project.service("unknown")["detail"])


def test_another_user_can_neither_use_the_socket_nor_read_state_or_logs(project):
    user = nobody()
    project.configure(app={"command": IDLE}, own={"command": IDLE, "log_file": "own.log"})
    project.mendd("up", "--detach", umask=0)
    pid_of(project, "own")

    def may(how, path):
        ids = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        return subprocess.run(["test", how, path], **ids).returncode == 0

    assert may("-r", project.home.config)
    private = [project.root / "own.log", project.home.state, *project.home.state.rglob("*")]
    assert {project.home.socket, project.home.database} < set(private)
    assert [path for path in private if may("-r", path) or may("-w", path)] == []


def test_a_services_user_cannot_redirect_its_log(project):
    user = nobody()
    precious = project.write("precious", "root's own\n")
    for name, mode in (("theirs", 0o755), ("sticky", 0o1777), ("roots", 0o755)):
        (project.root / name).mkdir()
        (project.root / name).chmod(mode)
    os.chown(project.root / "theirs", user.pw_uid, user.pw_gid)
    (project.root / "theirs/soft").symlink_to(precious)
    (project.root / "sticky/hard").hardlink_to(project.write("precious2", "root's own\n"))
    (project.root / "theirs/hard").hardlink_to(project.write("precious3", "root's own\n"))
    (project.root / "theirs/hop").symlink_to(project.write("precious4", "root's own\n"))
    (project.root / "roots/chain").symlink_to("../theirs/hop")
    planted = ("theirs/soft", "theirs/hard", "sticky/hard", "roots/chain")
    swap = "ln -sf ../precious5 theirs/live; while :; do echo x; sleep 0.05; done"
    project.write("precious5", "root's own\n")

    project.up(
        {"defaults": {"user": user.pw_name, "command": "echo overwritten"}},
        **{path.replace("/", "-"): {"log_file": path} for path in planted},
        live={"command": swap, "log_file": "theirs/live"},
    )

    for name in (*(path.replace("/", "-") for path in planted), "live"):
        wait_for(lambda n=name: "Permission denied" in project.service(n)["detail"], name)
    assert {path.read_text() for path in project.root.glob("precious*")} == {"root's own\n"}


def test_replacing_the_state_folder_does_not_redirect_a_log(project):
    precious = project.write("precious", "root's own\n")
    project.up(app={"command": f"{until_file('go')}; seq 100", "log_max_size": 200})
    pid_of(project, "app")

    moved = project.home.state.rename(project.root / "moved")
    project.home.logs.mkdir(parents=True)
    for name in ("app.log", "app.log.1"):
        (project.home.logs / name).symlink_to(precious)
    project.write("go", "")
    try:
        wait_for(lambda: "100" in (moved / "logs/app.log").read_text())
    finally:
        project.home.state.rename(project.root / "planted")
        moved.rename(project.home.state)

    wait_log(project, "app", "100")
    assert precious.read_text() == "root's own\n"


def test_a_services_user_cannot_have_root_read_it_a_secret_as_its_env_file(project):
    user = nobody()
    project.write("secret.env", "TOKEN=only-for-root\n").chmod(0o600)
    (theirs := project.root / "theirs").mkdir()
    os.chown(theirs, user.pw_uid, user.pw_gid)
    (theirs / ".env").symlink_to("../secret.env")
    app = {"command": IDLE, "user": user.pw_name}
    project.configure(app=app | {"env_file": "theirs/.env"})
    assert "Permission denied" in project.mendd("check", status=2).stderr
    project.configure(app=app | {"env_file": "secret.env"})  # Root's own choice is honoured.
    project.mendd("check")
