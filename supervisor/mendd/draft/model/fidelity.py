"""Whether a model took all of a precedent's fix.

A small model copies the new function's name and forgets the argument that keeps the old behaviour,
as with `html.escape(text, quote=False)`. The service then runs, and is wrong.
"""

import ast
from collections.abc import Iterator, Sequence

from mendd.code.outline import parse_or_raise
from mendd.draft.checks.python.module import last_name
from mendd.store.precedent import Precedent


def left_out(before: str, after: str, precedents: Sequence[Precedent]) -> str:
    """A doubt, if a new call lacks an argument that each precedent with such a call brought in."""
    taught = [pair for each in precedents for pair in _new_calls(each.before, each.after)]
    for call, _ in _new_calls(before, after):
        name = last_name(call)
        lacking = [_lacking(call, *each) for each in taught if last_name(each[0]) == name]
        if lacking and all(lacking):
            return f"the precedent also gave `{name}` the argument `{lacking[0]}`"
    return ""


def _lacking(call: ast.Call, theirs: ast.Call, brought: dict[str, str]) -> str:
    """The first argument that the precedent brought into its call, and this one goes without."""
    if _count(call) >= _count(theirs):
        return ""
    given = _fixed_arguments(call)
    return next((text for key, text in brought.items() if key not in given), "")


def _new_calls(before: str, after: str) -> Iterator[tuple[ast.Call, dict[str, str]]]:
    """Each call that a change wrote, with the fixed arguments that no call it replaced had."""
    olds, news = _calls(before), _calls(after)
    had = {key for text in olds.keys() - news.keys() for key in _fixed_arguments(olds[text])}
    for text, call in news.items():
        if text not in olds and last_name(call):
            yield call, {k: v for k, v in _fixed_arguments(call).items() if k not in had}


def _calls(text: str) -> dict[str, ast.Call]:
    try:
        nodes = ast.walk(parse_or_raise(text))
        return {ast.dump(node): node for node in nodes if isinstance(node, ast.Call)}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}


def _fixed_arguments(call: ast.Call) -> dict[str, str]:
    """Keywords by name, and literals by value, each as it is written."""
    literals = [ast.unparse(each) for each in call.args if isinstance(each, ast.Constant)]
    keywords = {each.arg: ast.unparse(each) for each in call.keywords if each.arg}
    return {text: text for text in literals} | keywords


def _count(call: ast.Call) -> int:
    return len(call.args) + len(call.keywords)
