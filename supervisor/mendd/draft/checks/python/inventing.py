"""Drafts that make up a value or skip a case. Only a test or a person knows if that is right."""

import ast
from collections import Counter
from collections.abc import Iterator

from mendd.base.text import one_line
from mendd.draft.checks.finding import Objection, needs_test
from mendd.draft.checks.python.change import Change, only_renames
from mendd.draft.checks.python.constants import is_constant
from mendd.draft.checks.python.module import Import, Module, Step, last_name

# The calls that supply a default, each with the number of arguments from which it does.
_DEFAULTING = {
    **dict.fromkeys(("get", "setdefault", "getenv", "filter", "fillna", "nan_to_num"), 1),
    **dict.fromkeys(("max", "min", "next", "pop", "zip_longest"), 2),
    **dict.fromkeys(("defaultdict", "Counter", "discard", "safe_substitute"), 0),
    "getattr": 3,
}
_TYPE_TESTS = {"isinstance", "hasattr", "version_info"}


def objections(change: Change) -> Iterator[Objection]:
    for step in change.added:
        if isinstance(step.node, ast.If) and _is_new_guard(change, step):
            yield needs_test(f"it invents a value or skips a case with {step}")
    for invention in change.gained(_inventions):
        yield needs_test(f"it invents a value or skips a case with {invention}")
    if "StopIteration" not in change.crash.message:
        for jump in change.gained(_jumps):
            yield needs_test(f"it skips a case with `{jump}`")
    for old, new in change.successor.items():
        if _gains_text(old, new, keywords="missing" in change.crash.message):
            yield needs_test(f"it invents a value in {new}")
    variables = {n.id for step in change.before.steps for n in step.nodes if type(n) is ast.Name}
    for step in change.fresh:
        if _sets_value(step.node, variables):
            yield needs_test(f"it invents a value with {step}")


def _is_new_guard(change: Change, step: Step) -> bool:
    assert isinstance(step.node, ast.If)
    if old := next((old for old, new in change.successor.items() if new is step), None):
        gone = {last_name(node) for node in old.nodes} - {last_name(node) for node in step.nodes}
        return not (gone & change.blamed or change.is_failing(old) or only_renames(old, step))
    if isinstance(step.node.body[-1], ast.Raise) and not step.node.orelse:
        return False
    converts = all(isinstance(s, ast.Assign | Import) for s in step.node.body + step.node.orelse)
    return not (converts and _TYPE_TESTS & {last_name(node) for node in step.nodes})


def _gains_text(old: Step, new: Step, *, keywords: bool) -> bool:
    """Whether a call that was already there is given a piece of text that it did not have."""

    def texts(step: Step) -> Counter[str]:
        count: Counter[str] = Counter()
        for call in (node for node in step.nodes if isinstance(node, ast.Call)):
            given = [*call.args, *(word.value for word in call.keywords if keywords)]
            count[last_name(call)] += sum(isinstance(value, ast.Constant) for value in given)
        return count

    had = texts(old)
    return any(name in had for name in texts(new) - had)


def _sets_value(node: ast.AST, variables: set[str]) -> bool:
    """A new statement that puts a made-up or borrowed value where the old code reads one."""
    match node:
        case ast.Assign(value=value) if is_constant(value):
            return True
        case ast.Assign([ast.Name(id=name)], ast.Name()):
            return name in variables
        case ast.Assign([ast.Subscript()]) | ast.AugAssign():
            return True
        case ast.Expr(ast.Call() as call):
            return last_name(call) in ("append", "extend", "insert", "update", "clear", "setattr")
    return False


def _jumps(_: Module, step: Step) -> Iterator[str]:
    if isinstance(step.node, ast.Continue | ast.Break):
        yield type(step.node).__name__.lower()
    elif isinstance(step.node, ast.Return) and is_constant(step.node.value):
        yield one_line(ast.unparse(step.node), 40)


def _inventions(_: Module, step: Step) -> Iterator[str]:
    settings = _settings(step)
    for node in step.nodes:
        match node:
            case ast.IfExp():
                yield "`… if … else …`"
            case ast.BoolOp(op=op, values=values):
                yield from [f"`{type(op).__name__.lower()}`"] * (len(values) - 1)
            case ast.comprehension(ifs=conditions):
                yield from ["a filter"] * len(conditions)
            case ast.Call(args=args) if len(args) >= _DEFAULTING.get(last_name(node), 99):
                yield f"`{last_name(node)}`"
            case ast.keyword("default" | "fallback" | "errors" | "missing_ok" | "check" as name):
                yield f"`{name}=`"
            case ast.Slice() if not _is_unpacked(step):
                yield "a slice"
            case ast.arguments(defaults=defaults, kw_defaults=more):
                yield from ["a default argument"] * len([d for d in (*defaults, *more) if d])
            case ast.expr() if node not in settings and _is_made_up(node):
                yield f"`{one_line(ast.unparse(node), 40)}`"


def _settings(step: Step) -> set[ast.AST]:
    """Literals that say how, not what: `quote=False`, or the bounds of a slice."""
    found: set[ast.AST] = set()
    for node in step.nodes:
        match node:
            case ast.keyword(value=ast.Constant(value=bool()) as switch):
                found.add(switch)
            case ast.Slice():
                found.update(ast.walk(node))
    return found


def _is_unpacked(step: Step) -> bool:
    return isinstance(step.node, ast.Assign) and isinstance(step.node.targets[0], ast.Tuple)


def _is_made_up(node: ast.expr) -> bool:
    """Any literal but a piece of text, which is mostly a key, a mode or a pattern."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node.value:
        return False
    return is_constant(node) and last_name(node) != "range"  # its bounds are judged themselves
