"""What a person writes to look into a crash or to get past it for now, and not to mend it."""

import ast
import contextlib
import re
from collections.abc import Iterator

from mendd.code.compare import without_new_names
from mendd.code.edits import Unfit
from mendd.code.syntax import Importing, is_output, name_of
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python.constants import is_constant, truth
from mendd.draft.checks.python.difference import Difference
from mendd.draft.checks.python.statements import Statement, binds

_LOG_SETTINGS = ("basicConfig", "setLevel", "set_debug", "print_stack")


def objections(change: Difference) -> Iterator[Finding]:
    if _only_changes_output(change) or _only_shows_a_part(change):
        yield refuse("it changes nothing but logging")
    lookups = (n for old in change.removed for n in old.nodes if isinstance(n, ast.Subscript))
    indexed = {ast.dump(each.value) for each in lookups if not isinstance(each.slice, ast.Slice)}
    for sample in change.gained(lambda statement: _samples(statement, indexed)):
        yield refuse(f"it removes work: `{sample}` leaves out the rest of the data")
    for statement in change.fresh:
        if _stops_early(statement):
            yield refuse("it removes work: a loop now ends after its first rounds")
        if isinstance(node := statement.node, ast.Assert) and truth(node.test, {}) is False:
            yield refuse(f"it exits early with {statement}")
        if name := _overwritten(change.news, statement):
            yield refuse(f"it removes work: a constant takes the place of `{name}` in {statement}")


def _only_changes_output(change: Difference) -> bool:
    if any(change.is_failing(old) or not is_output(old.node) for old in change.removed):
        return False
    changed = [statement.node for statement in (*change.removed, *change.added)]
    reporting = [node for node in changed if _only_reports(node)]
    imports = [statement.node for statement in change.added if _feeds_only(change, statement)]
    return bool(reporting) and len(reporting) + len(imports) == len(changed)


def _only_shows_a_part(change: Difference) -> bool:
    """Whether a part of a statement was given a name only so that it could be printed."""
    fresh = [statement.node for statement in change.fresh]
    if not any(map(is_output, fresh)) or not any(isinstance(node, ast.Assign) for node in fresh):
        return False
    with contextlib.suppress(Unfit, SyntaxError):
        if inlined := without_new_names(change.before, change.after):
            return _only_changes_output(Difference(change.before, inlined, change.crash))
    return False


def _stops_early(statement: Statement) -> bool:
    """Whether it is a `break` in the first round of a loop, or at a fixed count of rounds."""
    match statement.within if isinstance(statement.node, ast.Break) else ():
        case [*_, (ast.For(), "body")]:
            return True
        case [*_, (ast.For(ast.Tuple([counter, *_]), items), "body"), (ast.If(test), "body")]:
            limit = re.fullmatch(rf"{name_of(counter)} [>=]=? \d+", ast.unparse(test))
            return bool(limit) and name_of(items) == "enumerate"
    return False


def _feeds_only(change: Difference, statement: Statement) -> bool:
    """Whether it is an import that the old code had no use for."""
    unused = not any(change.before.named[name] for name in binds(statement.node))
    return isinstance(statement.node, Importing) and unused


def _only_reports(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.For):
        return all(map(_only_reports, node.body + node.orelse))
    return is_output(node) or (type(node) is ast.Expr and name_of(node.value) in _LOG_SETTINGS)


def _samples(statement: Statement, indexed: set[str]) -> Iterator[str]:
    """Cuts to one item or none, and cuts of what a loop runs over to a fixed size.

    `name[:1]` in place of `name[0]` is none, nor is a cut that is unpacked or only printed.
    """
    target = statement.node.targets[0] if isinstance(statement.node, ast.Assign) else None
    if isinstance(target, ast.Tuple | ast.List) or is_output(statement.node):
        return
    for node in statement.nodes:
        if (cut := _cut(node)) and ast.dump(cut[0]) not in indexed:
            loops = [n.iter for n in statement.source.all(ast.For | ast.comprehension)]
            looped = {name_of(part) for each in loops for part in _items_of(each)} - {""}
            direct = any(node in _items_of(each) for each in loops)
            if cut[1] <= 1 or direct or looped & {name_of(cut[0]), name_of(target)}:
                yield ast.unparse(node)


def _items_of(looped: ast.expr) -> list[ast.expr]:
    passes_on = name_of(looped) in ("enumerate", "zip", "sorted", "reversed", "list")
    return looped.args if isinstance(looped, ast.Call) and passes_on else [looped]


def _cut(node: ast.AST) -> tuple[ast.expr, int] | None:
    """The data that an expression keeps a fixed number of items of, and that number."""
    match node:
        case ast.Subscript(data, ast.Slice(None, ast.Constant(int(size)))):
            return data, size
        case ast.Subscript(data, ast.Slice(ast.Constant(int(start)), ast.Constant(int(stop)))):
            return data, stop - start
        case ast.Subscript(data, ast.Slice(ast.UnaryOp(ast.USub(), ast.Constant(int(size))), None)):
            return data, size
        case ast.List([ast.Subscript(data, ast.Constant(int()))]):
            return data, 2  # `[rows[0]]` counts only where it is looped over.
        case ast.Call(ast.Attribute(data, "head" | "tail"), [ast.Constant(int())]):
            return data, 1  # A table's first rows are a sample, however many they are.
        case ast.Call(args=[data, ast.Constant(int(size))]) if name_of(node) == "islice":
            return data, size
    return None


def _overwritten(statements: list[Statement], statement: Statement) -> str:
    """The variable whose value a new constant always replaces before anything has read it."""
    if not isinstance(statement.node, ast.Assign) or not is_constant(statement.node.value):
        return ""
    names = binds(statement.node)
    for earlier in reversed(statements[: statements.index(statement)]):
        if earlier.scope != statement.scope:
            if statement.scope.startswith(earlier.scope):  # the head of the function itself
                given = names & {node.arg for node in earlier.nodes if isinstance(node, ast.arg)}
                return "" if statement.within else min(given, default="")
        elif set_here := names.intersection(binds(earlier.node)):
            return min(set_here) if earlier.within == statement.within else ""
        elif names & {name_of(node) for node in earlier.nodes}:
            break
    return ""
