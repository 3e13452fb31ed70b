"""Which uses of a missing name may stay in a mended file. Any other makes it half a fix."""

import ast
import re
from collections.abc import Collection, Sequence

from mendd.code.flow import definitions, kind
from mendd.code.source import Source
from mendd.code.stdlib import exists
from mendd.code.syntax import is_output, last_name

_ON_OLD = re.compile(r"[\w.]*(?:\bPY2|version_info(?:\[[:\d]+\]|\.major)? (?:<=? .*|== 2))")
_ON_NEW = re.compile(r"[\w.]*(?:\bPY3|version_info(?:\[[:\d]+\]|\.major)? (?:>=? .*|== 3))")


def may_stay(source: Source, use: ast.AST, successors: Collection[str]) -> bool:
    """`successors` are the last parts of the names that the fix puts in the missing one's place."""
    if isinstance(use, ast.Attribute) and is_anothers(source, use):
        return True
    if use in source.imports and any(isinstance(each, ast.Try) for each in source.outward(use)):
        others = source.bindings(source.imports[use].local, use)
        return sum(each in source.imports for each in others) > 1
    return any(_has_other_way(source, each, use, successors) for each in source.outward(use))


def is_anothers(source: Source, member: ast.Attribute) -> bool:
    """Whether its object is of a built-in type, or a class in the file, that does have it."""
    holder = member.value
    if exists(f"builtins.{kind(source, holder)}.{member.attr}"):
        return True
    made = definitions(source, holder) or [holder]
    makers = {last_name(each.func) if isinstance(each, ast.Call) else "" for each in made}
    having = [each for each in source.all(ast.ClassDef) if member.attr in source.bound[each]]
    if last_name(holder) == "self":
        return source.enclosing_class(member) in having
    return makers <= {each.name for each in having}


def _has_other_way(
    source: Source, fork: ast.AST, use: ast.AST, successors: Collection[str]
) -> bool:
    """Whether the author has written what to do without the name. To skip or swallow is no way."""

    def holds(branch: Sequence[ast.AST]) -> bool:
        return any(source.holds(each, use) for each in branch)

    if isinstance(fork, ast.Try):
        other = fork.handlers if holds(fork.body) else fork.body if holds(fork.handlers) else []
        return any(last_name(node) in successors for each in other for node in ast.walk(each))
    if not isinstance(fork, ast.If | ast.IfExp):
        return False
    yes, no = (fork.body, fork.orelse) if isinstance(fork, ast.If) else ([fork.body], [fork.orelse])
    match fork.test:
        case ast.Call(ast.Name("hasattr"), [_, ast.Constant(asked)]):
            if asked in successors:
                return holds(no)
            is_about_it = asked == (use.value if isinstance(use, ast.Constant) else last_name(use))
            return is_about_it and not holds(no) and _does_work(no or _after_return(source, fork))
    test = "" if isinstance(fork.test, ast.BoolOp) else ast.unparse(fork.test)
    return bool((_ON_OLD.fullmatch(test) and holds(yes)) or (_ON_NEW.fullmatch(test) and holds(no)))


def _after_return(source: Source, fork: ast.AST) -> Sequence[ast.AST]:
    """What stands for the `else` of an `if` that returns."""
    if not isinstance(fork, ast.If) or not isinstance(fork.body[-1], ast.Return):
        return []
    block = source.block(fork)
    return block[block.index(fork) + 1 :]


def _does_work(branch: Sequence[ast.AST]) -> bool:
    steps = (each for each in branch if not (isinstance(each, ast.stmt) and is_output(each)))
    return any(isinstance(node, ast.Call) for each in steps for node in ast.walk(each))
