"""Real servers and workers, installed at first use under ~/.cache/mendd, and apps for them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.healing import GAUGE, teach_rename
from support.load import get
from support.model_server import fenced
from support.project import wait_for

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mendd"
PACKAGES = ["gunicorn==27.0.1", "uvicorn==0.58.0", "celery[redis]==5.7.0"]
PACKAGES += [
    "coverage==7.18.0",
    "django==5.2.20",
    "fastapi==0.168.4",
    "flask==3.1.3",
    "opentelemetry-instrumentation==0.67b1",
    "rq==3.1.0",
]

# Each answers with its pid, so that a caller can tell when a new process has taken over.
WSGI = """\
import os

import gauge

LEVEL = gauge.sample("north")


def app(environ, start_response):
    body = str(os.getpid()).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""
ASGI = """\
import os

import gauge

LEVEL = gauge.sample("north")


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": str(os.getpid()).encode()})
"""
NOTE = "function note(seen, user) {\n  seen.add(user);\n  return seen.size;\n}\n"
NODE = f"""\
{NOTE}note(new Set(), "ada");
const server = require("http").createServer((request, answer) => answer.end(`${{process.pid}}`));
const own = {{ host: "127.0.0.1", port: process.argv[2] }};
server.listen(process.env.LISTEN_FDS ? {{ fd: 3 }} : own);
for (const signal of ["SIGTERM", "SIGINT"]) {{
  process.on(signal, () => server.close(() => process.exit()));
}}
"""
SERVERS = ("gunicorn", "uvicorn", "node")


def python_programs():
    """The folder with gunicorn, uvicorn and celery, which can import Flask, Django and FastAPI."""
    venv = CACHE / "frameworks"
    stamp, wanted = venv / "installed", " ".join([sys.version, *PACKAGES])
    if not (stamp.exists() and stamp.read_text() == wanted):
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", *PACKAGES], check=True)
        stamp.write_text(wanted)
    return venv / "bin"


def program(name, package):
    """From PATH, or else installed: by micromamba or conda, or as root by apt."""
    prefix = CACHE / package
    path = f"{os.environ['PATH']}{os.pathsep}{prefix}/bin"
    if not shutil.which(name, path=path):
        if conda := shutil.which("micromamba") or shutil.which("conda"):
            create = [conda, "create", "-qy", "-p", prefix, "-c", "conda-forge", package]
            subprocess.run(create, check=True)
        elif shutil.which("apt-get") and os.geteuid() == 0:
            subprocess.run(["apt-get", "-qq", "update"], check=True)
            subprocess.run(["apt-get", "-qq", "install", package], check=True)
    found = shutil.which(name, path=path)
    assert found, f"{name} is missing. Install the package {package}, or micromamba."
    return found


def write_app(folder, server, port, *, held):
    """Returns the command that serves it: on a socket that is `held` for it, or else on its own."""
    folder.mkdir(exist_ok=True)
    if server == "node":
        (folder / "web.js").write_text(NODE)
        return [program("node", "nodejs"), "web.js", str(port)]
    (folder / "gauge.py").write_text(GAUGE)
    (folder / "web.py").write_text(WSGI if server == "gunicorn" else ASGI)
    options = {
        "gunicorn": [] if held else ["--bind", f"127.0.0.1:{port}"],
        "uvicorn": ["--lifespan=off", "--no-access-log", "--fd=3" if held else f"--port={port}"],
    }
    return [str(python_programs() / server), "web:app", *options[server]]


def serve_with_mendd(project, server, port, model, **keys):
    """Start it with a precedent for the fault that `break_and_wait_for_the_fix` brings in."""
    web = {
        "command": write_app(project.root / "app", server, port, held=True),
        "cwd": "app",
        "listen": port,
        "ready": {"http": f"http://127.0.0.1:{port}/"},
        "heal": "ask" if server == "node" else "auto",
        "window": 2,
        **keys,
    }
    if server != "node":
        teach_rename(project)
        project.up(web=web)
    else:
        broken = project.write(".lesson/a.js", "const ids = new Set();\nids.push(7);\n")
        mended = project.write(".lesson/b.js", "const ids = new Set();\nids.add(7);\n")
        crash = subprocess.run([web["command"][0], broken], capture_output=True).stderr
        project.configure()
        lesson = ["--crash", project.write(".lesson/log", crash), "--before", broken]
        project.mendd("precedents", "add", *lesson, "--after", mended)
        model.script("m", fenced(NOTE, "js"))
        project.up({"model": {"models": ["openai/m"], "api_base": model.api_base}}, web=web)
    project.wait_state("web", "running")


def break_and_wait_for_the_fix(project, port):
    """Deploy code that crashes as it loads."""
    (file,) = (project.root / "app").glob("web.*")
    sound = file.read_text()
    file.write_text(sound.replace("gauge.sample", "gauge.poll").replace("seen.add", "seen.push"))
    project.call("restart", names=["web"], wait=False)
    if file.suffix == ".js":  # A model's draft waits for a person.
        wait_for(lambda: project.feed("proposed"), "the model's library to load", timeout=120)
        project.mendd("approve", project.wait_incident("proposed")["id"])
    project.wait_incident("healed")
    assert file.read_text() == sound
    wait_for(lambda: get(port))
