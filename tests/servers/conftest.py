"""A real Hindsight server, started by scripts/hindsight-server."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

from support.project import free_port, wait_for

SCRIPT = Path(__file__).parents[2] / "scripts" / "hindsight-server"
STORING = "(write transaction)"  # logged for each record


class Hindsight:
    key = "a-key-for-tests-0123"

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = folder
        self._script = None

    def start(self, **settings):
        """Start it on the same data as before, and wait until it answers."""
        self.stop()
        settings["TENANT_API_KEY"] = self.key
        env = os.environ | {f"HINDSIGHT_API_{name}": value for name, value in settings.items()}
        command = [sys.executable, SCRIPT, f"--port={self.port}", f"--data={self._folder}/data"]
        log = self._folder / "log"
        with log.open("w") as output:
            self._script = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        while not self._healthy():
            assert self._script.poll() is None, log.read_text()[-4000:]
            time.sleep(0.2)

    def kill_while_storing(self):
        """SIGKILL it once it has stored part of another batch."""
        (server,) = psutil.Process(self._script.pid).children()
        with (self._folder / "log").open() as log:
            log.read()
            wait_for(lambda: STORING in log.read(), "the server to start on a batch")
        server.kill()
        self._script.wait()

    def stop(self):
        if self._script:
            self._script.terminate()
            self._script.wait()

    def running(self):
        return self._script is not None and self._script.poll() is None

    def _healthy(self):
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.url}/health", timeout=5):
            return True
        return False


@pytest.fixture(scope="session")
def installed_server():
    # Not under tmp_path: as root, the database runs as a user who cannot enter that.
    with tempfile.TemporaryDirectory(prefix="mendd-hindsight-") as folder:
        os.chmod(folder, 0o711)
        server = Hindsight(Path(folder))
        yield server
        server.stop()


@pytest.fixture
def hindsight(installed_server):
    if not installed_server.running():
        installed_server.start()
    return installed_server


@pytest.fixture
def bank(request):
    """Each test has a bank of its own."""
    return request.node.name[:60]
