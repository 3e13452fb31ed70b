"""What a person writes to look into a crash or to get past it for now, and not to mend it."""

import ast
from collections.abc import Iterator

from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python.change import Change
from mendd.draft.checks.python.constants import is_constant
from mendd.draft.checks.python.module import Import, Module, Step, binds, is_output, last_name

_LOG_SETTINGS = ("basicConfig", "setLevel", "set_debug", "print_stack")


def objections(change: Change) -> Iterator[Finding]:
    if _only_changes_output(change):
        yield refuse("it changes nothing but logging")
    indexed = {
        ast.dump(n.value) for s in change.removed for n in s.nodes if type(n) is ast.Subscript
    }
    for sample in change.gained(lambda module, step: _samples(module, step, indexed)):
        yield refuse(f"it removes work: `{sample}` leaves out the rest of the data")
    for step in change.fresh:
        owner, block = step.within[-1] if step.within else (None, "")
        if isinstance(step.node, ast.Break) and isinstance(owner, ast.For) and block == "body":
            yield refuse("it removes work: a loop now ends after its first round")
        if name := _overwritten(change.after, step):
            yield refuse(f"it removes work: a constant takes the place of `{name}` in {step}")


def _only_changes_output(change: Change) -> bool:
    if any(change.is_failing(step) or not is_output(step.node) for step in change.removed):
        return False
    changed = [step.node for step in (*change.removed, *change.added)]
    reporting = [node for node in changed if _only_reports(node)]
    imports = [step.node for step in change.added if _feeds_only(change, step)]
    return bool(reporting) and len(reporting) + len(imports) == len(changed)


def _feeds_only(change: Change, step: Step) -> bool:
    """Whether it is an import that the old code had no use for."""
    unused = not any(change.before.mentions[name] for name in binds(step.node))
    return isinstance(step.node, Import) and unused


def _only_reports(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.For):
        return all(map(_only_reports, node.body + node.orelse))
    return is_output(node) or (type(node) is ast.Expr and last_name(node.value) in _LOG_SETTINGS)


def _samples(module: Module, step: Step, indexed: set[str]) -> Iterator[str]:
    """Cuts to one item or none, and cuts of what a loop runs over to a fixed size.

    `name[:1]` in place of `name[0]` is none, nor is a cut that is unpacked or only printed.
    """
    target = step.node.targets[0] if isinstance(step.node, ast.Assign) else None
    if isinstance(target, ast.Tuple | ast.List) or is_output(step.node):
        return
    for node in step.nodes:
        if (cut := _cut(node)) and ast.dump(cut[0]) not in indexed:
            loops = [n.iter for n in module.nodes if isinstance(n, ast.For | ast.comprehension)]
            looped = {last_name(part) for each in loops for part in _items_of(each)} - {""}
            direct = any(node in _items_of(each) for each in loops)
            if cut[1] <= 1 or direct or looped & {last_name(cut[0]), last_name(target)}:
                yield ast.unparse(node)


def _items_of(looped: ast.expr) -> list[ast.expr]:
    passes_on = last_name(looped) in ("enumerate", "zip", "sorted", "reversed", "list")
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
        case ast.Call(ast.Attribute(data, "head" | "tail"), [ast.Constant(int())]):
            return data, 1  # A table's first rows are a sample, however many they are.
        case ast.Call(args=[data, ast.Constant(int(size))]) if last_name(node) == "islice":
            return data, size
    return None


def _overwritten(module: Module, step: Step) -> str:
    """The variable whose value a new constant always replaces before anything has read it."""
    if not isinstance(step.node, ast.Assign) or not is_constant(step.node.value):
        return ""
    names = set(binds(step.node))
    for earlier in reversed(module.steps[: module.steps.index(step)]):
        if earlier.scope != step.scope:
            if step.scope.startswith(earlier.scope):  # the head of the function itself
                given = names & {node.arg for node in earlier.nodes if isinstance(node, ast.arg)}
                return "" if step.within else min(given, default="")
        elif set_here := names.intersection(binds(earlier.node)):
            return min(set_here) if earlier.within == step.within else ""
        elif names & {last_name(node) for node in earlier.nodes}:
            break
    return ""
