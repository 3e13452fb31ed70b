import re
import shutil
import subprocess

import pytest

from support.project import free_port, wait_for
from support.supervising import pid_of, python, said, until_file, wait_lines

# Well while the file `well` exists. Otherwise, as `ill` says, it fails or hangs.
SERVER = """
import os, socket, sys, time
port, ill = int(sys.argv[1]), sys.argv[2]
listener = None
while True:
    well = os.path.exists("well")
    if well:
        print("pulse")
    if listener and not well and ill == "closes":
        listener = listener.close()
    if not listener and (well or ill != "closes"):
        listener = socket.create_server(("127.0.0.1", port))
        listener.settimeout(0.02)
    if not listener or (not well and ill == "hangs"):
        time.sleep(0.02)
        continue
    try:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.1 %d X\\r\\n\\r\\n" % (200 if well else 503))
    except OSError:
        pass
"""


def checked_services():
    ports = [free_port() for _ in range(6)]
    checks = {
        "http": ("fails", {"http": f"http://127.0.0.1:{ports[0]}/health"}, "answered 503"),
        "http-hangs": ("hangs", {"http": f"http://127.0.0.1:{ports[1]}/"}, "gave no answer"),
        "tcp": ("closes", {"tcp": ports[2]}, "Connection refused"),
        "command": ("closes", {"command": "test -e well"}, "exit 1"),
        "command-hangs": ("closes", {"command": "test -e well || sleep 600"}, "gave no answer"),
        "log": ("closes", {"log": "pulse"}, "did not print"),
    }
    for port, (name, (ill, check, complaint)) in zip(ports, checks.items(), strict=True):
        check |= {"interval": 0.2, "timeout": 0.4 if name.endswith("hangs") else 20, "failures": 3}
        yield name, {"command": python(SERVER, port, ill), "ready": check, "live": check}, complaint


def test_every_kind_of_check_gates_readiness_and_restarts_an_unhealthy_service(project):
    services = list(checked_services())
    project.up(**{name: service for name, service, _ in services})
    for name, _, complaint in services[:-1]:
        wait_for(lambda n=name, c=complaint: c in project.service(n)["detail"], complaint)
    assert {row["state"] for row in project.call("status")["services"]} == {"starting"}

    well = project.write("well", "")
    first = {name: pid_of(project, name) for name, _, _ in services}
    well.unlink()

    wait_for(lambda: any(row["healthy"] is False for row in project.call("status")["services"]))
    for name, _, complaint in services:
        wait_for(lambda n=name, c=complaint: c in str(said(project, "unhealthy", n)), complaint)
    project.write("well", "")
    for name, old in first.items():
        assert pid_of(project, name, other_than=old)


TLS_SERVER = """
import http.server as web, ssl, sys
server = web.HTTPServer(("127.0.0.1", int(sys.argv[1])), web.SimpleHTTPRequestHandler)
if sys.argv[2] == "tls":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_check_over_https_takes_any_certificate_and_reads_the_status(project):
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=elsewhere -keyout own.pem -out own.pem"
    subprocess.run(["openssl", *make.split()], cwd=project.root, check=True)

    def checked(kind):
        ready = {"http": f"https://127.0.0.1:{(port := free_port())}/well"}
        return {"command": python(TLS_SERVER, port, kind), "ready": ready}

    project.up(app=checked("tls"), plain=checked("plain"))
    wait_for(lambda: "answered 404" in project.service("app")["detail"], "an answer")
    wait_for(lambda: "SSL" in project.service("plain")["detail"], "a failed handshake")
    project.write("well", "")
    project.wait_state("app", "running")


def test_a_service_that_never_gets_ready_fails_its_start(project):
    never = {"ready": {"log": "ready"}, "start_timeout": 0.2, "autostart": False}
    project.up(app={"command": "echo waking; sleep 600", **never})

    assert "not ready within 0.2 s" in project.mendd("start", "app", status=1).stderr


def test_a_readiness_line_printed_while_the_daemon_is_away_counts(project):
    project.up(app={"command": f"{until_file('go')}; echo up; sleep 600", "ready": {"log": "up"}})
    wait_for(lambda: project.service("app")["pid"])
    project.write("go", "")
    project.kill_daemon()

    assert project.wait_state("app", "running")["restarts"] == 0


@pytest.mark.parametrize("wrapper", ["exec", "sleep 600 |"], ids=["itself", "its child"])
def test_a_tree_over_its_memory_limit_is_restarted_with_the_reason(project, wrapper):
    project.write("hog.py", "import time\nheld = b'x' * (60 << 20)\ntime.sleep(600)\n")
    command = f"echo >> runs; {wrapper} python -S hog.py"
    project.up(app={"command": command, "max_memory": "40MB"})

    wait_lines(project, "runs", 2)

    assert "over max_memory" in project.service("app")["last_exit"]["reason"]
    assert re.search("app: .*last ended by mendd, over max_memory", project.mendd("status").stdout)
