import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from msgspec.structs import replace

from mendd.config.model import Notify
from mendd.notify import Message, Notifier
from mendd.notify.message import for_people
from mendd.notify.notifier import MAX_WAITING

MESSAGE = Message("proposed", 7, "api", "KeyError: 'user_id'", "no test", "mendd approve 7")


@pytest.fixture
def webhook():
    """Accepts posts to /ok, never answers /silent, and refuses the rest."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/silent":
                over.wait()
                return
            if self.path == "/ok":
                server.posts.append(body)
            self.send_response(200 if self.path == "/ok" else 403)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.posts, server.url = [], f"json://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    over.set()
    server.shutdown()
    server.server_close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_webhook_is_told_whatever_the_other_receivers_do(webhook, tmp_path):
    problems = []
    urls = (f"{webhook.url}/silent", f"{webhook.url}/T0KEN", "nope://T0KEN", f"{webhook.url}/ok")
    notifier = Notifier(Notify(urls=urls), tmp_path, problems.append, grace=0)
    notifier.send(MESSAGE)
    notifier.send(replace(MESSAGE, event="healed"))
    await until(lambda: len(webhook.posts) == 2 and len(problems) >= 4)
    await notifier.close()
    assert webhook.posts[0]["title"] == "mendd: api has a fix to approve (incident 7)"
    assert "KeyError: 'user_id'" in webhook.posts[0]["message"]
    assert "mendd approve 7" in webhook.posts[0]["message"]
    assert any("entry 1" in problem and "stopped" in problem for problem in problems)
    assert "T0KEN" not in repr(problems)


async def test_a_hook_gets_the_message_as_data(tmp_path):
    problems = []
    command = 'cat > message.json; printf %s "$MENDD_CRASH" > crash.txt'
    notifier = Notifier(Notify(), tmp_path, problems.append, grace=60)
    notifier.settings = Notify(command=command, on=("proposed",))
    crash = "$(touch obeyed) `touch obeyed`\0"
    notifier.send(replace(MESSAGE, crash=crash))
    notifier.send(replace(MESSAGE, event="healed"))
    await notifier.close()
    sent = json.loads((tmp_path / "message.json").read_text())
    assert (sent["version"], sent["event"], sent["crash"]) == (1, "proposed", crash)
    assert (tmp_path / "crash.txt").read_text().startswith(crash[:-1])
    assert not (tmp_path / "obeyed").exists() and not problems


async def test_a_stuck_hook_is_killed_with_its_children(tmp_path):
    problems = []
    settings = Notify(command="sleep 100 & echo $! > pid; wait")
    Notifier(settings, tmp_path, problems.append, timeout=1).send(MESSAGE)
    await until(lambda: problems)
    assert "killed after 1 s" in problems[0]
    await until(lambda: is_gone(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize(
    ("command", "why"),
    [(("./missing",), "could not start"), ((sys.executable, "-c", "exit(3)"), "status 3")],
)
async def test_a_failing_hook_is_reported(tmp_path, command, why):
    problems = []
    notifier = Notifier(Notify(command=command), tmp_path, problems.append, grace=60)
    notifier.send(MESSAGE)
    await notifier.close()
    assert why in problems[0]


async def test_the_queue_is_bounded(tmp_path):
    problems = []
    notifier = Notifier(Notify(command="sleep 100"), tmp_path, problems.append, grace=0)
    for _ in range(MAX_WAITING + 3):
        notifier.send(MESSAGE)
    assert len(problems) == 3
    await notifier.close()


@pytest.mark.parametrize(
    "markup",
    ["@everyone", "<!channel>", "<b>", "](", "**", "__x__", "`", "://", "&lt;", "\x1b", "\nRun"],
)
def test_service_text_has_no_effect_in_a_chat(markup):
    sent = for_people(replace(MESSAGE, crash=f"a {markup} b", reason=markup, command=""))
    assert markup not in sent["body"]
