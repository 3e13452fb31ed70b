"""A stand-in for a model's server, which saves prompts to files and reads answers from files."""

import contextlib
import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support.model_server import ModelServer, Reply, Request

MODEL = "openai/answers-from-files"
# What differs between two runs of one case: its folder, objects' addresses and trials' times.
_PASSING = re.compile(r"(?<=\bmending-)\w{8}\b|(?<=\bat 0x)[0-9a-f]+|(?<=\bafter )[\d.]+(?= s\b)")


@dataclass
class Answers:
    """`NAME.prompt.txt` is answered by `NAME.answer.txt`, where NAME is the prompt's digest."""

    folder: Path
    api_base: str = ""
    asked: dict[str, bool] = field(default_factory=dict)  # by NAME: whether it had an answer

    def reply(self, request: Request) -> Reply:
        messages = request.body["messages"]
        prompt = "\n".join(f"[{each['role']}]\n{each['content']}\n" for each in messages)
        name = hashlib.sha256(_PASSING.sub("", prompt).encode()).hexdigest()[:16]
        saved, answer = (self.folder / f"{name}.{part}.txt" for part in ("prompt", "answer"))
        if not saved.exists():
            saved.write_bytes(prompt.encode())
        self.asked[name] = answer.exists()
        if not self.asked[name]:
            return Reply("this prompt has no answer file yet", status=400)
        return Reply(answer.read_text("utf-8-sig", "replace"))


@contextlib.contextmanager
def served(folder: Path) -> Iterator[Answers]:
    folder.mkdir(parents=True, exist_ok=True)
    with ModelServer() as server:
        answers = Answers(folder, server.api_base)
        server.script(MODEL, answers.reply)
        yield answers
