"""A change to a file as a list of small edits, whatever its layout, comments and import style."""

import ast
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mendd.code import stdlib
from mendd.code.compare import likeness
from mendd.code.diffs import changed_runs, differences, lines_of, shared_start, unchanged
from mendd.code.source import Import, Source, source_of
from mendd.code.syntax import (
    Function,
    Importing,
    label,
    last_name,
    line_span,
    parts,
    root_of,
    under,
    within,
)
from mendd.draft.nature.tokens import token_edits

MAX_CHANGE = 50_000  # characters, in the lines that differ and in any one edit
_MAX_RUN = 100  # statements in a row that are worth pairing
_FLAGS = re.compile(r"\(\?[a-zA-Z]+\)")  # of a regular expression
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_TELLING = ast.Call | ast.Attribute | ast.Constant | ast.YieldFrom | ast.Raise


@dataclass(frozen=True)
class Edit:
    """One piece of code that became another. A side is None where code only came or went."""

    shape: Hashable  # equal for the same edit to other operands and variables
    old: Any = None
    new: Any = None
    was: str = ""  # the name that it takes away, as `full_name` spells it
    now: str = ""  # the name that it puts there, if it does nothing else
    is_vague: bool = False  # whether the same could be done to almost any code


@dataclass(frozen=True)
class Change:
    """Without sources, the edits are of tokens, and their `old` and `new` are text."""

    edits: Sequence[Edit] = ()
    before: Source | None = None
    after: Source | None = None


def change_between(before: str, after: str, runtime: str, file: str) -> Change:
    """It has no edits if the two cannot be compared, or if the change is too large for that."""
    if _is_sweeping(before, after):
        return Change()
    try:
        if runtime == "python" and (old := _parsed(before, file)):
            new = source_of(after, file)
            return Change([*_Differ(old, new).edits()], old, new)
        if runtime == "python":
            source_of(after, file)
        return Change([Edit(*each) for each in token_edits(before, after, runtime)])
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Change()


def _parsed(text: str, file: str) -> Source | None:
    try:
        return source_of(text, file)
    except SyntaxError:
        return None


def changed_lines(before: str, after: str) -> list[tuple[str, str]]:
    """Each run of lines that differs. A sweeping change counts as one run."""
    old, new = lines_of(before), lines_of(after)
    if _is_sweeping(before, after):
        start = shared_start(old, new)
        return [("".join(old[start:]), "".join(new[start:]))]
    return [("".join(went), "".join(came)) for went, came in changed_runs(old, new)]


def _is_sweeping(before: str, after: str) -> bool:
    old, new = Counter(lines_of(before)), Counter(lines_of(after))
    return sum(map(len, ((old - new) + (new - old)).elements())) > MAX_CHANGE


def full_name(source: Source, node: ast.AST) -> str:
    """`os.path.join`, `builtins.x` for an `x` that the file never binds, or `.x` for a member."""
    if imported := source.imports.get(node):
        return imported.loads
    if isinstance(node, ast.keyword):
        call: Any = source.parent(node)
        return f"{callee_of(source, call)}({node.arg}=)" if isinstance(call, ast.Call) else ""
    if isinstance(node, ast.Attribute):
        return source.reference(node) or f".{node.attr}"
    return next(iter(source.meanings(node)), "")


def callee_of(source: Source, call: ast.Call) -> str:
    return source.reference(call.func) or f".{last_name(call.func)}"


def move_of(was: str, now: str) -> tuple[str, str]:
    """Two dotted names without the end that they share: where from, and where to."""
    old, new = was.split("."), now.split(".")
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    return ".".join(old), ".".join(new)


def _renaming(old: ast.AST, new: ast.AST, was: str, now: str) -> Edit:
    """A name that stays with its owner has the same shape, however that owner is reached."""
    ours, theirs = (name.rpartition(".") for name in move_of(was, now))
    shape = (ours[2], theirs[2]) if ours[:2] == theirs[:2] != ("", "") else (ours, theirs)
    return Edit(shape, old, new, was, now)


class _Differ:
    def __init__(self, before: Source, after: Source) -> None:
        self.before, self.after = before, after
        rebound = {local for local, *_ in _bindings(before) ^ _bindings(after)}
        self._rebound = re.compile(rf"\b(?:{'|'.join(map(re.escape, rebound)) or '(?!)'})\b")

    def edits(self) -> Iterator[Edit]:
        found = [*self._block(self.before.tree.body, self.after.tree.body)]
        yield from found
        # An import may go with the code that needed it, and come with the code that needs it.
        olds, news = (Counter(source.imports.values()) for source in (self.before, self.after))
        went = _unexplained(olds - news, self.before, [edit.old for edit in found])
        came = _unexplained(news - olds, self.after, [edit.new for edit in found])
        for old in went:
            alike = (
                new for new in came if self._bind_same_name(old, new) or len(went) == len(came) == 1
            )
            was = self.before.imports[old].loads
            if new := next(alike, None):
                came.remove(new)
                now = self.after.imports[new].loads
                yield _renaming(old, new, was, now)
            else:
                yield Edit(("import", was, None), old, None, was)
        for new in came:
            now = self.after.imports[new].loads
            yield Edit(("import", None, now), None, new, "", now)

    def _bind_same_name(self, old: ast.AST, new: ast.AST) -> bool:
        return self.before.imports[old].local == self.after.imports[new].local

    def _block(self, olds: list[Any], news: list[Any]) -> Iterator[Edit]:
        olds, news = ([s for s in each if not isinstance(s, Importing)] for each in (olds, news))
        texts = [_text(self.before, s) for s in olds], [_text(self.after, s) for s in news]
        changes = differences(*texts)
        for old, new in changes:
            yield from self._run(olds[old.start : old.stop], news[new.start : new.stop])
        for i, k in unchanged(changes, len(olds)):
            if self._rebound.search(texts[0][i]):
                yield from self._pair(olds[i], news[k])

    def _run(self, olds: list[Any], news: list[Any]) -> Iterator[Edit]:
        """Statements that differ. Each of the fewer is paired with the likest of the others."""
        while olds and news and len(olds) + len(news) <= _MAX_RUN:
            spare = abs(len(olds) - len(news)) + 1
            starts = [(at, 0) if len(olds) > len(news) else (0, at) for at in range(spare)]
            i, k = max(starts, key=lambda at: likeness(olds[at[0]], news[at[1]]))
            yield from self._lone(olds[:i], news[:k])
            yield from self._pair(olds[i], news[k])
            olds, news = olds[i + 1 :], news[k + 1 :]
        yield from self._lone(olds, news)

    def _lone(self, olds: list[Any], news: list[Any]) -> Iterator[Edit]:
        yield from (self._edit(old, None) for old in olds)
        yield from (self._edit(None, new) for new in news)

    def _pair(self, old: Any, new: Any) -> Iterator[Edit]:
        if isinstance(old, Function) and isinstance(new, Function) and old.name == new.name:
            yield from self._function(old, new)
        elif not (_blocks(old) or _blocks(new)):
            yield from self._node(old, new)
            return
        elif label(old) == label(new) and parts(old).keys() == parts(new).keys():
            yield from self._parts(old, new)
        else:
            yield self._edit(old, new)
            return
        for block in _blocks(old):
            yield from self._block(getattr(old, block), getattr(new, block))

    def _function(self, old: Function, new: Function) -> Iterator[Edit]:
        """A decorator that goes as `async` comes is one edit, so that neither passes alone."""
        if type(old) is type(new) and parts(old).keys() == parts(new).keys():
            yield from self._parts(old, new)
            return
        ours = [(role.split()[0], self.before.key(p)) for role, p in parts(old).items()]
        theirs = [(role.split()[0], self.after.key(p)) for role, p in parts(new).items()]
        went, came = [p for p in ours if p not in theirs], [p for p in theirs if p not in ours]
        reordered = [p for p in ours if p in theirs] != [p for p in theirs if p in ours]
        was = next((key for _, key in went if isinstance(key, str)), "")
        yield Edit((label(old)[0], *went, label(new)[0], *came, reordered), old, new, was)

    def _parts(self, old: ast.AST, new: ast.AST) -> Iterator[Edit]:
        theirs = parts(new)
        for role, part in parts(old).items():
            yield from self._node(part, theirs[role])

    def _node(self, old: Any, new: Any) -> Iterator[Edit]:
        if self.before.key(old) == self.after.key(new):
            return
        if _fronts_flags(_terms(self.before, old), _terms(self.after, new)):
            yield Edit("flags to the front", old, new, is_vague=True)
            return
        was = full_name(self.before, old)
        now = new.id if self.after.is_variable(new) else full_name(self.after, new)
        if was[:1] == now[:1] == ".":
            renames = self.before.key(old.value) == self.after.key(new.value)
        else:
            renames = was[:1] not in ("", ".") and now[:1] not in ("", ".")
        if renames:
            yield _renaming(old, new, was, now)
        elif isinstance(old, ast.Call) and isinstance(new, ast.Call):
            yield from self._call(old, new)
        elif was[:1] == "." and self.after.reference(new) and not self._is_undefined(old):
            yield self._edit(old, new)  # A method becomes a function, whatever its object was.
        elif label(old) == label(new) and parts(old).keys() == parts(new).keys() and parts(old):
            inner = [] if self._wraps(old, new) else [*self._parts(old, new)]
            yield from inner or [self._edit(old, new)]
        else:
            yield self._edit(old, new)

    def _is_undefined(self, node: ast.AST) -> bool:
        root = root_of(node)
        return (
            isinstance(root, ast.Name)
            and root.id in self.after.imported_names - self.before.imported_names
        )

    def _wraps(self, old: ast.AST, new: ast.AST) -> bool:
        return self.before.key(old) in map(self.after.key, within(new))

    def _call(self, old: ast.Call, new: ast.Call) -> Iterator[Edit]:
        ours, theirs = parts(old), parts(new)
        shared = [role for role in ours if role in theirs and role != "func"]
        callee = [*self._node(old.func, new.func)]
        inner = [edit for role in shared for edit in self._node(ours[role], theirs[role])]
        renamed = any(edit.old is old.func for edit in callee)
        reshaped = renamed and (inner or self._wraps(old.func, new))
        if reshaped or self._wraps(old, new) or len(old.args) != len(new.args):
            yield self._edit(old, new)
        elif ours.keys() == theirs.keys():
            yield from (*callee, *inner)
        else:  # Only keywords came or went, so the other arguments are no part of the edit.
            went = [each for each in old.keywords if f"{each.arg}=" not in theirs]
            came = [each for each in new.keywords if f"{each.arg}=" not in ours]
            names = callee_of(self.before, old), callee_of(self.after, new)
            shape = self._shape(went, came)
            was = full_name(self.before, went[0]) if len(went) == 1 else ""
            values = (
                [self.before.key(k.value) for k in went],
                [self.after.key(k.value) for k in came],
            )
            respelt = was and values[0] == values[1] and not renamed
            now = full_name(self.after, came[0]) if respelt else ""
            module = names[0].rpartition(".")[0]
            if not came and not renamed and module != "builtins" and stdlib.is_module(module):
                names = module, module  # Python takes a keyword from all of a module at once.
            count = len(old.args) if len(came) > len(went) else None
            yield Edit((names, count, shape), old, new, was, now)
            yield from inner
            yield from (edit for edit in callee if edit.old is not old.func or not edit.now)

    def _edit(self, old: Any, new: Any) -> Edit:
        sides = ((self.before, old), (self.after, new))
        if any(hasattr(n, "lineno") and len(s.text_of(n)) > MAX_CHANGE for s, n in sides):
            raise ValueError("an edit is too large to compare")
        head = old.func if isinstance(old, ast.Call) else old
        was = full_name(self.before, head) if old and not (new and self._wraps(head, new)) else ""
        is_vague = not isinstance(old, _TELLING) or bool(new and self._wraps(old, new))
        # Where an edit shows little by itself, the place in which it is made is part of it.
        shows_little = isinstance(old, ast.expr) and (is_vague or isinstance(old, ast.Constant))
        parent = self.before.parent(old) if shows_little else None
        place: Hashable = type(parent).__name__
        if isinstance(parent, ast.Call):
            role = next(role for role, part in parts(parent).items() if part is old)
            place = last_name(parent.func), role
        shape = self._shape([old] if old else [], [new] if new else [])
        return Edit((place, shape), old, new, was, is_vague=is_vague)

    def _shape(self, olds: Sequence[ast.AST], news: Sequence[ast.AST]) -> Hashable:
        """Both sides, with a number for each part that is carried from one to the other."""
        carried = _operands(self.before, olds) & _operands(self.after, news)
        called = {self.after.key(new.func) for new in news if isinstance(new, ast.Call)}
        numbers: dict[Hashable, int] = {}

        def shape(source: Source, node: Any) -> Hashable:
            match source.parent(node), node:
                case ast.Raise(), ast.Call(error, [], []):  # The brackets change nothing.
                    node = error
            key, name, parent = source.key(node), source.reference(node), source.parent(node)
            is_callee = source.is_called(node) and key in called
            if key in numbers or (key in carried and not is_callee):
                return numbers.setdefault(key, len(numbers))
            if name:
                return name
            dropped = isinstance(parent, ast.keyword | ast.Attribute) and not any(
                isinstance(n, ast.Constant) or source.key(n) in carried for n in within(node)
            )
            if source is self.before and dropped:
                return "anything"
            inside = [(role, shape(source, part)) for role, part in parts(node).items()]
            blocks = [tuple(shape(source, s) for s in getattr(node, b)) for b in _blocks(node)]
            return label(node), *inside, *blocks

        sides = (self.before, olds), (self.after, news)
        return tuple(tuple(shape(source, node) for node in nodes) for source, nodes in sides)


def _operands(source: Source, nodes: Sequence[ast.AST]) -> set[Hashable]:
    """The expressions in some code. An imported name is one, and its parts are not."""
    found = (each for node in nodes for each in within(node) if isinstance(each, ast.expr))
    return {source.key(n) for n in found if not source.reference(source.parent(n) or source.tree)}


def _terms(source: Source, node: ast.AST) -> list[Hashable]:
    """What is added together: each character of a text, and any other operand whole."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _terms(source, node.left) + _terms(source, node.right)
    text = node.value if isinstance(node, ast.Constant) else None
    return [*text] if isinstance(text, str) else [(source.key(node),)]


def _fronts_flags(old: list[Hashable], new: list[Hashable]) -> bool:
    """Whether flags such as `(?i)` go to the start of a pattern, and nothing else changes."""
    was, now = ("".join(t if isinstance(t, str) else "\0" for t in each) for each in (old, new))
    flags = _FLAGS.match(now)
    if not flags or (at := was.find(flags[0])) < 1:
        return False
    return old[:at] + old[at + flags.end() :] == new[flags.end() :]


def _blocks(node: ast.AST) -> list[str]:
    return [name for name in _BLOCKS if isinstance(getattr(node, name, None), list)]


def _text(source: Source, node: Any) -> str:
    if isinstance(node, ast.match_case):
        return ast.unparse(node)
    return source.text[source.offset(line_span(node).start) : source.end(node)]


def _bindings(source: Source) -> set[tuple[str, str, str]]:
    return {
        (each.local, each.meaning, getattr(source.scope(node), "name", ""))
        for node, each in source.imports.items()
    }


def _unexplained(imports: Counter[Import], source: Source, edited: list[Any]) -> list[ast.AST]:
    """Those of the imports that none of the edited code uses."""
    used = {full_name(source, n) for node in edited if node for n in ast.walk(node)}
    return [
        node
        for node, each in source.imports.items()
        if each in imports and not any(under(name, each.loads) for name in used)
    ]
