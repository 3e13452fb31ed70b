import pytest
from msgspec.structs import replace

from mendd.base.worker import Workers
from mendd.config.model import Model
from mendd.crash.model import Crash, Frame
from mendd.draft.model import (
    Call,
    Feedback,
    Unavailable,
    draft_with_model,
    model_workers,
    probe_model,
)
from mendd.draft.model.prompt import write_prompt
from mendd.draft.model.region import find_regions
from mendd.draft.types import Declined, Site
from mendd.store.precedent import Precedent
from support.model_server import ModelServer, Reply, fenced

SOURCE = """\
import os
import time


def stamp():
    return sign(time.clock(), "env-secret-1", password="hunter2")


def unrelated():
    return os.getcwd()
"""
CRASH = Crash(runtime="python", type="AttributeError", message="env-secret-1", file="a.py", line=6)
SITE = Site(
    crash=CRASH, sources={"a.py": SOURCE}, shapes={"who": "str of 5"}, values={"who": "'alice'"}
)
PRECEDENT = Precedent(
    id="p1",
    crash=CRASH,
    before="t = time.clock()\n",
    after="t = time.monotonic()\n",
    author="replay",
    origin="healed",
)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


async def draft(server, names, precedents=(PRECEDENT,), allowed=99, **settings):
    calls = []
    models = tuple(f"openai/{name}" for name in names)
    model = Model(models=models, api_base=server.api_base, **settings)
    source, calling = Workers(seconds=60), model_workers(model)
    result = await draft_with_model(
        model,
        SITE,
        precedents,
        source_workers=source,
        model_workers=calling,
        secrets=["env-secret-1"],
        may_call=lambda: len(calls) < allowed,
        on_call=calls.append,
    )
    await source.close()
    await calling.close()
    return result, calls


def mend(request):
    code = request.prompt.partition("```python\n")[2].partition("```")[0]
    return "Trust me, I have seen this before.\n" + fenced(code.replace("clock", "monotonic"))


async def test_the_next_model_drafts_and_no_secret_or_other_key_leaves(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unrelated-provider-key")
    server.script("slow", Reply(delay=100))
    server.script("cut", Reply("def", finish_reason="length"))
    server.script("good", mend)
    result, calls = await draft(server, ["slow", "cut", "good", "unused"], precedents=(), timeout=5)
    assert result.after == SOURCE.replace("clock", "monotonic")
    assert result.precedents == () and "no precedent" in result.doubt
    assert "Trust me" not in repr(result)
    slow, cut, good = calls
    assert "no answer within 5 s" in slow.problem and "cut off" in cut.problem
    assert not good.problem and good.prompt_tokens > 0
    assert "There is no precedent" in server.requests[-1].prompt
    for secret in ("unrelated-provider-key", "env-secret-1", "hunter2"):
        assert secret not in repr(server.requests)


@pytest.fixture
def prompts(monkeypatch):
    """Stands in for the worker, which is slow to start. Only "openai/vague" answers."""
    asked = []

    async def ask(settings, name, messages, secrets, workers):
        asked.append(messages[-1]["content"])
        wait = {"openai/busy": 90, "openai/full": 30}.get(name)
        problem = "" if name == "openai/vague" else "retired"
        return Call(name, problem, retry_after=wait), "Perhaps restart it."

    monkeypatch.setattr("mendd.draft.model.drafter.ask", ask)
    return asked


async def test_no_model_is_called_past_the_limit(server, prompts):
    result, calls = await draft(server, ["a", "b", "vague"], allowed=2)
    assert isinstance(result, Unavailable) and len(calls) == len(prompts) == 2
    assert "openai/b: retired" in result.reason and "limit" in result.reason


@pytest.mark.parametrize(
    ("names", "allowed", "wait"),
    [(["a", "b"], 9, None), (["busy", "a", "full"], 9, 30), (["a", "b"], 1, 3600)],
)
async def test_the_soonest_time_to_ask_again_is_suggested(server, prompts, names, allowed, wait):
    result, _ = await draft(server, names, allowed=allowed)
    assert result.retry_after == wait


@pytest.mark.parametrize("allowed", [False, True])
async def test_values_are_sent_only_where_that_is_allowed(server, prompts, allowed):
    await draft(server, ["vague"], send_values=allowed)
    assert "who is str of 5" in prompts[0] and ("who = 'alice'" in prompts[0]) == allowed


async def test_an_unusable_answer_is_declined_without_its_prose(server, prompts):
    result, _ = await draft(server, ["vague", "unused"], examples=0)
    assert isinstance(result, Declined) and "Perhaps" not in result.reason
    [prompt] = prompts
    assert "monotonic" not in prompt and "no precedent" not in prompt


async def test_a_probe_reports_a_refusal_without_the_key(server):
    server.script("m", Reply("wrong key my-own-key", status=401))
    settings = Model(models=("openai/m",), api_base=server.api_base, api_key="my-own-key")
    call = await probe_model(settings, "openai/m")
    assert "wrong key" in call.problem and "my-own-key" not in call.problem
    assert server.requests[0].headers["authorization"] == "Bearer my-own-key"


def test_the_prompt_holds_what_is_needed_and_no_more():
    _, user = write_prompt(
        SITE,
        find_regions(SITE, ["env-secret-1"]),
        [PRECEDENT],
        secrets=["env-secret-1"],
        hint="mind env-secret-1",
        feedback=[Feedback("+bad(hunter2)", "it swallows")],
        guidance=[f"rule {n}." for n in range(20)],
    )
    for wanted in ("import time", "+t = time.monotonic()", "mind", "+bad(", "swallows", "rule 11."):
        assert wanted in user["content"]
    for unwanted in ("import os", "unrelated", "env-secret-1", "hunter2", "rule 12."):
        assert unwanted not in user["content"]


def prompt_with(site=SITE, **options):
    return write_prompt(site, find_regions(site), None, **options)[1]["content"]


def test_a_failed_rehearsal_gives_away_no_data():
    site = replace(SITE, values={"who": "'alice@shop.example'", "password": "'tr0ub4dor'"})
    feedback = [
        Feedback("+one", "the call fails", "raises ValueError: no ALICE in Zürich with 4242"),
        Feedback("+two", "it raises KeyError: 'alice@shop.example'"),
        Feedback(
            "+x.strip()", "it fails", "raises AttributeError: 'int' object has no attribute 'strip'"
        ),
    ]
    closed = prompt_with(site, feedback=feedback)
    for private in ("alice", "ALICE", "shop", "rich", "4242", "tr0ub4dor"):
        assert private not in closed
    assert "ValueError: no … in … with …" in closed and feedback[2].rehearsed in closed

    opened = prompt_with(site, feedback=feedback, send_values=True)
    assert feedback[0].rehearsed in opened and "tr0ub4dor" not in opened


def test_every_attempt_and_the_nearest_callers_fit_in_a_bounded_prompt():
    source = "".join(f"def f{n}():\n    f{n + 1}({'x' * 2000})\n" for n in range(50))
    frames = tuple(Frame(file="a.py", line=2 * n + 2, own=True) for n in range(50))
    crash = Crash(runtime="python", frames=frames, file="a.py", line=100)
    many = {f"v{n}": "y" * 10_000 for n in range(500)}
    prompt = prompt_with(
        Site(crash=crash, sources={"a.py": source}, shapes=many, values=many),
        feedback=[Feedback(f"+try{n}(){'z' * 9000}", f"why{n} {'z' * 9000}") for n in range(40)],
        send_values=True,
    )
    assert all(f"+try{n}()" in prompt and f"why{n} " in prompt for n in range(40))
    assert "def f46()" in prompt and "def f45()" not in prompt
    assert len(prompt) < 70_000
