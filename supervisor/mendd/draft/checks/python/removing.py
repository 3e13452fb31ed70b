"""Drafts that stop the crash by no longer doing the work."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

from mendd.code.flow import may_mean
from mendd.code.stdlib import BUILTINS
from mendd.code.syntax import Definition, Function, Importing, is_none, name_of
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python.constants import is_constant, truth
from mendd.draft.checks.python.difference import Difference
from mendd.draft.checks.python.statements import Statement, binds

_OPERATIONS = (
    *(ast.Call, ast.BinOp, ast.Subscript, ast.Compare, ast.FormattedValue, ast.AugAssign),
    *(ast.Await, ast.Yield, ast.YieldFrom, ast.comprehension, ast.Delete, ast.Starred),
    *(ast.AsyncWith, ast.AsyncFor),
)
_NO_EFFECT = {"str", "repr", "len", "bool", "id", "type", "hasattr", "getattr", "isinstance"}
_Assignment = ast.Assign | ast.AnnAssign


def objections(change: Difference) -> Iterator[Finding]:
    for old in change.removed:
        if _ends_generator(change, old) or isinstance(old.node, Importing):
            continue
        if new := change.successor.get(old):
            yield from _rewritten(change, old, new)
        else:
            yield from _deleted(change, old)
    yield from _lost_calls(change)
    yield from _unreplaced(change)
    yield from _deferred(change)


def _ends_generator(change: Difference, old: Statement) -> bool:
    """`raise StopIteration` that has become `return`."""
    if not isinstance(old.node, ast.Raise) or not name_of(old.node.exc).endswith("Iteration"):
        return False
    ends = (new for new in change.added if isinstance(new.node, ast.Return | ast.Break))
    return change.fault.family == "exhausted" and any(new.scope == old.scope for new in ends)


def _deleted(change: Difference, old: Statement) -> Iterator[Finding]:
    node = old.node
    if isinstance(node, ast.Try | ast.ExceptHandler | ast.If | ast.Global | ast.Nonlocal):
        return  # What was inside is judged on its own.
    if isinstance(node, _Assignment) and _is_inlined(change, old):
        return
    if not isinstance(node, _Assignment) or change.is_failing(old) or not _is_orphan(change, old):
        yield refuse(f"it removes work: {old} no longer runs")


def _is_inlined(change: Difference, old: Statement) -> bool:
    value = getattr(old.node, "value", None)
    wanted = ast.dump(value) if value and not is_constant(value) else None
    parts = (node for new in change.added for node in new.nodes if isinstance(node, ast.expr))
    return any(type(part) is type(value) and ast.dump(part) == wanted for part in parts)


def _is_orphan(change: Difference, old: Statement) -> bool:
    """Whether it only fed what the crash blames, as `loop = …` feeds `loop=loop`."""
    fed = {name_of(node) for statement in change.removed for node in _blamed(change, statement)}
    names = binds(old.node)
    inside = (s for s in change.news if f"{s.scope}.".startswith(old.scope))
    read = (n.id for s in inside for n in s.nodes if isinstance(n, ast.Name))
    return bool(names) and names <= fed and names.isdisjoint(read)


def _blamed(change: Difference, statement: Statement) -> set[ast.AST]:
    """What may go with the member or the keyword that the crash names: its owner or its value."""
    return {
        inner
        for node in statement.nodes
        if isinstance(node, ast.keyword | ast.Attribute)
        if (node.arg if isinstance(node, ast.keyword) else node.attr) in change.blamed
        for inner in ast.walk(node.value)
    }


def _rewritten(change: Difference, old: Statement, new: Statement) -> Iterator[Finding]:
    if isinstance(old.node, Definition):
        yield from _redefined(old, new)
        return
    if _is_hollow(new) and not _is_hollow(old):
        yield refuse(f"it removes work: {old} becomes {new}")
    lost = _inputs(change, old) - change.now_read
    helpers = [statement for statement in change.fresh if statement.scope == new.scope]
    lost |= _dropped_members(change, old, [new, *helpers])
    if lost and _literals(new) - _literals(old):
        yield refuse(f"it removes work: a constant takes the place of `{min(lost)}` in {new}")
    done, left = _work(old, _blamed(change, old)), sum(_work(s, set()) for s in (new, *helpers))
    names_call = any(isinstance(n, ast.Call) and name_of(n) in change.blamed for n in old.nodes)
    if done and not left and not names_call:
        yield refuse(f"it removes work: {old} becomes {new}")


def _dropped_members(change: Difference, old: Statement, new: list[Statement]) -> set[str]:
    """The attributes that a statement no longer reads, where nothing takes their place."""

    def terms(nodes: Iterable[ast.AST]) -> Counter[str]:
        kinds = ast.Name | ast.Attribute | ast.Compare | ast.Subscript
        return Counter(name_of(n) or type(n).__name__ for n in nodes if isinstance(n, kinds))

    now = terms(node for statement in new for node in statement.nodes)
    members = (node for node in old.nodes if isinstance(node, ast.Attribute))
    spared = _blamed(change, old)
    read = terms(n for n in members if n not in spared and not change.before.is_imported(n))
    had = terms(old.nodes)
    gone = read.keys() - now.keys()
    # The member that is missing may give way to one that the statement has elsewhere too.
    replaced = now.keys() - had.keys() or (gone <= change.blamed and now.total() == had.total())
    return set() if replaced else gone


def _is_hollow(statement: Statement) -> bool:
    """Whether a statement computes nothing."""
    match statement.node:
        case ast.Assert(test=test):
            return truth(test, statement.flags) is True
        case ast.Expr(ast.Yield(value=value)):
            return is_constant(value)
        case ast.Expr(ast.Call(ast.Name(id=name))) if name in _NO_EFFECT:
            return True
        case ast.Expr(value):
            return not isinstance(value, ast.Call | ast.Await | ast.YieldFrom | ast.ListComp)
        case ast.Return(value) | ast.Assign(value=value) | ast.AnnAssign(value=value):
            return is_constant(value)
        case ast.AugAssign(value=value):
            return is_constant(value)
    return False


def _inputs(change: Difference, statement: Statement) -> set[str]:
    """The variables that a statement reads, other than for what the crash blames."""
    callees = {node.func for node in statement.nodes if isinstance(node, ast.Call)}
    spared = _blamed(change, statement) | callees
    names = {
        node.id
        for node in statement.nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node not in spared
    }
    return names - change.before.imported_names - change.blamed - BUILTINS


def _literals(statement: Statement) -> Counter[str]:
    kinds = ast.Constant | ast.List | ast.Dict | ast.Tuple
    return Counter(ast.dump(n) for n in statement.nodes if isinstance(n, kinds) and is_constant(n))


def _work(statement: Statement, spared: set[ast.AST]) -> int:
    """How many operations a statement does, other than to ask whether something is None."""
    return sum(
        isinstance(node, _OPERATIONS)
        or (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Call))
        for node in statement.nodes
        if node not in spared and not _is_blamed_member(node, spared)
        if not (isinstance(node, ast.Compare) and is_none(node.comparators[0]))
    )


def _is_blamed_member(node: ast.AST, spared: set[ast.AST]) -> bool:
    return isinstance(node, ast.Attribute) and node.value in spared


def _redefined(old: Statement, new: Statement) -> Iterator[Finding]:
    assert isinstance(old.node, Definition) and isinstance(new.node, Definition)
    if old.node.name != new.node.name:
        yield refuse(f"it removes `{old.node.name}`, which other code may use")
    had, has = old.node.decorator_list, new.node.decorator_list
    became_async = isinstance(new.node, ast.AsyncFunctionDef) and type(old.node) is ast.FunctionDef
    if len(has) < len(had) - became_async:
        yield refuse(f"it removes work: a decorator of `{old.node.name}`")


def _lost_calls(change: Difference) -> Iterator[Finding]:
    """Calls to the file's own functions, which no change of an API can excuse."""
    own = {s.node.name for s in change.olds if isinstance(s.node, Function)}

    def calls(statements: list[Statement]) -> Counter[str]:
        nodes = ((s, node) for s in statements for node in {*s.nodes} - _blamed(change, s))
        found = ((s, node) for s, node in nodes if isinstance(node, ast.Call))
        # `yaml.load` is not this file's `load`.
        return Counter("." * s.source.is_imported(call.func) + name_of(call) for s, call in found)

    old, new = calls(change.removed), calls(change.added)
    lost = (old - new).keys() & own - change.blamed
    if lost and not (new - old).keys() - BUILTINS:
        yield refuse(f"it removes work: the call to `{min(lost)}`")


def _unreplaced(change: Difference) -> Iterator[Finding]:
    """A library's function is missing, so some other function has to do its work."""
    name = change.fault.name
    probes = change.gained(lambda new: {"hasattr", "getattr"} & {*map(name_of, new.nodes)})
    if change.fault.family != "member" or not probes:
        return
    failing = [statement for statement in change.olds if change.is_failing(statement)]
    if not (old_homes := _homes(failing, name)):
        return
    nodes = [node for statement in change.added for node in statement.nodes]
    had = {name_of(node) for statement in (*failing, *change.removed) for node in statement.nodes}
    new = {name_of(n) for n in nodes if isinstance(n, ast.Call | ast.Attribute)} - had
    if new - BUILTINS or any(isinstance(node, Importing) for node in nodes):
        return
    if (homes := _homes(change.added, name)) and not homes & old_homes:
        return
    yield refuse(f"it removes work: `{name}` is missing, and is skipped for that")


def _homes(statements: Iterable[Statement], name: str) -> set[str]:
    """The imported functions of that name which the statements call."""
    called = ((s.source, n.func) for s in statements for n in s.nodes if isinstance(n, ast.Call))
    named = ((s, each) for s, each in called if name_of(each) == name and s.is_imported(each))
    return {home for source, each in named for home in may_mean(source, each)}


def _deferred(change: Difference) -> Iterator[Finding]:
    """Work that is still written down, but only runs if someone asks for it."""

    def generators(statements: list[Statement]) -> set[str]:
        kinds = ast.Yield | ast.YieldFrom
        return {s.scope for s in statements if any(isinstance(n, kinds) for n in s.nodes)}

    yielding = generators(change.added)
    olds = [statement for statement in change.olds if statement.scope in yielding]
    for scope in sorted({statement.scope for statement in olds} - generators(olds)):
        yield refuse(f"it removes work: as a generator, `{scope}` does nothing when called")
