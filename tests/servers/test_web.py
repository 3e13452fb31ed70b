"""Real gunicorn, uvicorn and Node servers on a held socket, under load."""

import pytest

from support import frameworks
from support.load import Load, get
from support.model_server import ModelServer
from support.project import free_port, wait_for
from support.supervising import needs_root, pid_of

# The first test may have to install the servers.
pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]


@pytest.mark.parametrize("server", ["gunicorn", pytest.param("uvicorn", marks=needs_root), "node"])
def test_restarts_and_a_mended_crash_lose_no_request(project, server):
    port = free_port()
    with ModelServer() as model:
        frameworks.serve_with_mendd(project, server, port, model, drain=server == "uvicorn")
        with Load(port) as load:
            for served in range(1, 4):
                wait_for(lambda served=served: len(set(load.answers)) >= served)
                project.mendd("restart", "web")
            wait_for(lambda: len(set(load.answers)) >= 4)
            frameworks.break_and_wait_for_the_fix(project, port)
            wait_for(lambda: len(set(load.answers)) >= 5)

    assert load.lost == []


@pytest.mark.parametrize("preload", [False, True])
def test_gunicorn_is_signalled_only_where_that_loads_the_new_code(project, preload):
    command = frameworks.write_app(project.root, "gunicorn", port := free_port(), held=True)
    project.write("gunicorn.conf.py", f"preload_app = {preload}")
    keys = {"listen": port, "ready": {"notify": True}, "reload_signal": "HUP"}
    project.up(web={"command": f"cd . && {' '.join(command)}", **keys})
    first = pid_of(project, "web")
    with Load(port) as load:
        wait_for(lambda: load.answers)
        project.write("web.py", frameworks.WSGI.replace("str(os.getpid())", "'new'"))
        project.mendd("restart", "--rolling", "web")
        wait_for(lambda: get(port) == "new")

    assert load.lost == []
    assert (pid_of(project, "web") != first) == preload
