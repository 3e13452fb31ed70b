"""The mending benchmark's stand-in for a model, which answers from files."""

import runpy
from pathlib import Path

import pytest

from support.model_server import Request

Answers = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/mending/answers.py"))[
    "Answers"
]


def ask(answers, text):
    return answers.reply(Request("any", {}, {"messages": [{"role": "user", "content": text}]}))


def test_a_prompt_is_saved_as_sent_and_refused_until_it_has_an_answer(tmp_path):
    answers = Answers(tmp_path)
    assert ask(answers, "Fix é.").status == 400
    [saved] = tmp_path.iterdir()
    assert saved.read_text("utf-8") == "[user]\nFix é.\n"
    name = saved.name.removesuffix(".prompt.txt")
    assert answers.asked == {name: False}

    (tmp_path / f"{name}.answer.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    reply = ask(answers, "Fix é.")
    assert (reply.status, reply.text, answers.asked) == (200, "one\ntwo", {name: True})


@pytest.mark.parametrize(
    ("first", "second", "files"),
    [
        ("/tmp/mending-a1b2_3d4/app", "/tmp/mending-zzzzzzz_/app", 1),
        ("<Job object at 0x7f01>", "<Job object at 0x7e99>", 1),
        ("it crashed after 0.4 s: KeyError", "it crashed after 12.0 s: KeyError", 1),
        ("mask = 0x7f01", "mask = 0x7e99", 2),
        ("/tmp/mending-a1b2_3d4/app/a.py", "/tmp/mending-a1b2_3d4/app/b.py", 2),
    ],
)
def test_only_what_passes_with_a_run_is_left_out_of_the_name(tmp_path, first, second, files):
    ask(Answers(tmp_path), first)
    ask(Answers(tmp_path), second)
    assert len(list(tmp_path.iterdir())) == files
