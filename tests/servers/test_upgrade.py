"""A real old Flask, and a real new Werkzeug that it cannot import."""

import subprocess
import sys

import pytest

from support.deploying import wait_good
from support.healing import learned
from support.load import get
from support.project import free_port, wait_for

pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]

APP = """
import os

from flask import Flask

app = Flask(__name__)
app.get("/")(lambda: str(os.getpid()))
"""
PIP = ".venv/bin/pip install --quiet --disable-pip-version-check"
WERKZEUG = {"what": "package", "name": "Werkzeug", "from": "2.3.8", "to": "3.0.1"}


def test_a_package_upgrade_is_named_and_taken_back(project):
    def pip(*wanted):
        subprocess.run([*PIP.split(), *wanted], cwd=project.root, check=True)

    subprocess.run([sys.executable, "-m", "venv", project.root / ".venv"], check=True)
    pip("flask==2.2.2", "werkzeug==2.3.8", "gunicorn==27.0.1")
    project.write("app.py", APP)
    web = {
        "command": ".venv/bin/gunicorn app:app",
        "listen": f"127.0.0.1:{(port := free_port())}",
        "ready": {"http": f"http://127.0.0.1:{port}/"},
        "window": 5,
        "rollback": f'{PIP} --no-deps -r "$MENDD_GOOD_REQUIREMENTS"',
    }
    wait_good(project.up(web=web), "web")

    said = project.mendd("deploy", "--", f"{PIP} werkzeug==3.0.1", status=1, timeout=300).stderr
    assert "Werkzeug went from 2.3.8 to 3.0.1" in said
    assert "rolled back: web held" in said
    assert get(port)

    pip("werkzeug==3.0.1")
    project.mendd("restart", "web", status=1)
    # A start while pip is at work meets half a package, which is a further incident.
    wait_for(lambda: project.incidents()[0]["state"] == "needs-human", "it to open again")
    wait_for(lambda: project.incidents()[0]["changed"] == [WERKZEUG], "the change to be named")
    story = project.mendd("incidents", 1).stdout
    assert "Werkzeug went from 2.3.8 to 3.0.1" in story.splitlines()[1]
    assert "from werkzeug.urls import url_quote" in story

    pip("werkzeug==2.3.8")
    wait_for(lambda: project.incidents()[0]["resolution"] == "recovered")
    assert (bool(get(port)), learned(project)) == (True, [])
