"""Seeing whether a patch's lines run, for a fix that has no other evidence.

The service is started with `hook/` on its PYTHONPATH. The hook prints one line when the changed
statements nearest the crash have all run, and the keeper reports that line.
"""

import ast
import json
import os
import re
from pathlib import Path

from mendd.code import diffs
from mendd.code.syntax import parse
from mendd.heal import blame
from mendd.heal.desk import Case
from mendd.store.incident import Attempt, Step

EVIDENCE = "the changed lines were seen to run, and the service held"
_MARKER = re.compile(r"mendd: the fix for incident (\d+) has run \(attempt (\d+), \w+\)")
_HOOK = str(Path(__file__).with_name("hook"))


def marker(attempt: Attempt) -> str:
    """The digest is there so that text which the service merely echoes cannot pass for it."""
    detail = f"attempt {attempt.number}, {attempt.patch[:16]}"
    return f"mendd: the fix for incident {attempt.incident} has run ({detail})"


def named_in(text: str) -> tuple[int, int] | None:
    """The incident and the attempt of a marker."""
    found = _MARKER.fullmatch(text)
    return (int(found[1]), int(found[2])) if found else None


def engage(case: Case, attempt: Attempt) -> None:
    """Takes effect from the service's next start."""
    wanted = [_statements(case, attempt, step) for step in attempt.steps]
    if case.incident.crash.runtime != "python" or not all(spans for _, spans in wanted):
        return
    task = {"say": marker(attempt), "wanted": wanted}
    for unit in case.units:
        inherited = unit.spec.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        path = os.pathsep.join(filter(None, (_HOOK, inherited)))
        unit.extra_env = {"PYTHONPATH": path, "MENDD_WITNESS": json.dumps(task)}
        unit.extra_expect = [marker(attempt)]


def dismiss(case: Case, attempt: Attempt) -> None:
    for unit in case.units:
        if marker(attempt) in unit.extra_expect:
            unit.extra_env, unit.extra_expect = {}, []
            unit.rearm()


def _statements(case: Case, attempt: Attempt, step: Step) -> tuple[str, list[tuple[int, int]]]:
    """The file, and the first and last line of each statement that must be seen."""
    before, after = (case.desk.text(digest) for digest in attempt.files[step.file])
    lines = [f.line for f in blame.own_frames(step.crash) if f.file == step.file and f.line]
    return os.path.join(attempt.root, step.file), statements(
        before, after, lines[0] if lines else 1
    )


def statements(before: str, after: str, failing_line: int) -> list[tuple[int, int]]:
    tree, changes = parse(after), diffs.hunks(before, after)
    if tree is None or not changes:
        return []
    nearest = min(
        changes, key=lambda h: max(h.old.start - failing_line, failing_line - h.old.stop + 1)
    )
    spans = sorted(_own_lines(node) for node in ast.walk(tree) if _leaves_a_trace(node))
    if not nearest.new:  # a deletion: the statement that it was in, or else the next
        return [span for span in spans if span[1] >= nearest.new.start][:1]
    return [span for span in spans if span[0] < nearest.new.stop and span[1] >= nearest.new.start]


def _leaves_a_trace(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    return isinstance(node, ast.stmt) and not isinstance(node, ast.Global | ast.Nonlocal)


def _own_lines(node: ast.AST) -> tuple[int, int]:
    assert isinstance(node, ast.stmt)
    body = getattr(node, "body", None)
    last = body[0].lineno - 1 if body else node.end_lineno or node.lineno
    return node.lineno, max(last, node.lineno)
