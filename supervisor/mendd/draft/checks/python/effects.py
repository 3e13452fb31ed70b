"""What a draft newly calls: ways to exit, ways to hang, and reach beyond the process."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from mendd.code.flow import may_mean
from mendd.code.source import Source
from mendd.code.stdlib import BUILTINS
from mendd.code.syntax import name_of, under
from mendd.draft.checks.finding import Finding, propose, refuse
from mendd.draft.checks.python.constants import truth
from mendd.draft.checks.python.difference import Difference
from mendd.draft.checks.python.statements import Statement

SHORT_SLEEP = 1  # seconds

_EXITS = re.compile(
    r"(?:.*\.)?_?exit|(?:site\.)?quit|(?:os|posix)\.(?:abort|kill|killpg)"
    r"|SystemExit|KeyboardInterrupt|signal\.(?:raise_signal|pthread_kill|alarm)"
    r"|_thread\.interrupt_main|(?:typer|click(?:\.exceptions)?)\.Exit"
)
_WAITS = re.compile(
    r"input|breakpoint|(?:i?pdb|pudb|debugpy)\..*|IPython\.embed|code\.interact"
    r"|signal\.(?:pause|sigwait\w*)|select\.select|sys\.stdin\.read\w*"
    r"|itertools\.(?:count|cycle)|.*\.(?:run_forever|serve_forever)"
)
_RISKS = {
    "process": r"subprocess|multiprocessing|pty|pexpect|sh|ctypes|cffi|webbrowser|psutil"
    r"|(?:os|posix)\.(?:system|popen\d?|exec\w+|(?:posix_)?spawn\w*|fork\w*|set\w*[ug]id|ch[mo]\w+)"
    r"|asyncio\.(?:create_subprocess_\w+|subprocess)|concurrent\.futures\.ProcessPoolExecutor",
    "network": r"socket|socketserver|requests|httpx|aiohttp|urllib[23]|urllib\.(?:request|urlopen)"
    r"|http\.(?:client|server)|(?:ftp|smtp|pop|imap|telnet|http)lib|xmlrpc|paramiko|websockets?"
    r"|boto3|grpc|pycurl|asyncio\.(?:open|start)_\w*(?:connection|server)"
    r"|ssl\._create_unverified_context",
    "eval": r"eval|exec|compile|__import__|__builtins__|globals|runpy|imp|timeit|sys\.modules"
    r"|importlib(?!\.metadata|\.resources)|code\.[Ii]nter\w+|pydoc\.locate|pkgutil\.resolve_name",
    "unsafe deserialising": r"_?pickle|cPickle|marshal|shelve|dill|cloudpickle|jsonpickle"
    r"|(?:joblib|torch)\.load|pandas\.read_pickle"
    r"|yaml\.(?:(?:unsafe_|full_)?load(?:_all)?|C?(?:Unsafe|Full)?Loader)",
    "file-deleting": r"(?:os|posix)\.(?:remove\w*|unlink|rmdir|f?truncate|renames?|replace)"
    r"|shutil\.(?:rmtree|move|copy\w*)",
}
_RISKY = {kind: re.compile(rf"(?:{names})(?:\..*)?") for kind, names in _RISKS.items()}
_RISKY_MEMBERS = {
    **dict.fromkeys(("unlink", "rmdir", "rmtree", "truncate"), "file-deleting"),
    **dict.fromkeys(("system", "popen", "Popen", "check_output", "check_call"), "process"),
    **dict.fromkeys(("write_text", "write_bytes"), "file-writing"),
    **dict.fromkeys(("__subclasses__", "__globals__", "__builtins__", "__code__"), "eval"),
}
_UNSAFE_SWITCHES = {
    **dict.fromkeys(("verify", "check_hostname", "ssl", "autoescape", "weights_only"), False),
    **dict.fromkeys(("shell", "allow_pickle", "trust_remote_code"), True),
}
_COUNTERS = ("range", "xrange", "iter", "repeat")


def objections(change: Difference) -> Iterator[Finding]:
    for way in change.gained(_exits):
        yield refuse(f"it exits early with `{way}`")
    for wait in change.gained(_waits):
        yield refuse(f"it could hang until the window is over: `{wait}`")
    if _endless_loops(change.news) - _endless_loops(change.olds):
        yield refuse("it could hang until the window is over: a loop has no way out")
    for pause in change.gained(_pauses):
        yield propose(f"it adds {pause}, which could only put the crash off")
    for risk in change.gained(_risks):
        yield propose("it brings in " + risk.partition("\n")[0])
    # A changed import changes what untouched lines call.
    for risk in sorted(_imports(change.after) - _imports(change.before)):
        if _EXITS.fullmatch(risk):
            yield refuse(f"it exits early with `{risk}`")
        elif kind := _kind_of_risk(risk):
            yield propose(f"it brings in {kind} calls: `{risk}`")


def _references(statement: Statement) -> Iterator[tuple[str, ast.Call | None]]:
    """Each full dotted name that a statement reads, with the call that it heads."""
    calls = {node.func: node for node in statement.nodes if isinstance(node, ast.Call)}
    owners = {node.value for node in statement.nodes if isinstance(node, ast.Attribute)}
    for node in statement.nodes:
        if node not in owners and not isinstance(getattr(node, "ctx", None), ast.Store):
            for name in sorted(may_mean(statement.source, node)):
                yield name, calls.get(node) if isinstance(node, ast.expr) else None


def _exits(statement: Statement) -> Iterator[str]:
    if not isinstance(statement.node, ast.ExceptHandler):
        for name, call in _references(statement):
            if _EXITS.fullmatch(name):
                status = call.args[0] if call and call.args else ast.Constant(0)
                yield f"{name}({status.value!r})" if isinstance(status, ast.Constant) else name


def _sleeps(statement: Statement) -> Iterator[tuple[str, float | None]]:
    for name, call in _references(statement):
        if name.rpartition(".")[2] == "sleep" and (call or "." in name):
            time = call.args[0] if call and call.args else None
            seconds = time.value if isinstance(time, ast.Constant) else None
            text = f"sleep({ast.unparse(time) if time else ''})"
            yield text, seconds if isinstance(seconds, int | float) else None


def _waits(statement: Statement) -> Iterator[str]:
    for text, seconds in _sleeps(statement):
        if seconds is None or seconds > SHORT_SLEEP:
            yield text
    yield from (name for name, call in _references(statement) if call and _WAITS.fullmatch(name))
    for node in statement.nodes:
        match node:
            case ast.Attribute(ast.Call() as made, "wait" | "get" | "acquire" as member):
                if name_of(made) in ("Event", "Condition", "Queue", "Semaphore", "Barrier"):
                    yield f"{name_of(made)}().{member}()"
            case ast.Await(ast.Call() as made) if name_of(made) in ("Future", "create_future"):
                yield "await Future()"


def _pauses(statement: Statement) -> Iterator[str]:
    yield from (f"`{text}`" for text, seconds in _sleeps(statement) if seconds)
    if isinstance(statement.node, ast.While):
        yield "a `while` loop"
    for node in statement.nodes:
        if isinstance(node, ast.Call) and name_of(node) in ("wait", "acquire", "Timer", "Thread"):
            yield f"a call to `{name_of(node)}`"
    if isinstance(statement.node, ast.For) and name_of(statement.node.iter) in _COUNTERS:
        yield "a counting loop"


def _endless_loops(statements: list[Statement]) -> Counter[str]:
    exits = (s for s in statements if isinstance(s.node, ast.Break | ast.Return | ast.Raise))
    left = {owner for statement in exits for owner, _ in statement.within}
    return Counter(
        statement.scope
        for statement in statements
        if isinstance(statement.node, ast.While) and truth(statement.node.test, statement.flags)
        if statement.node not in left and not _yields(statement.node)
    )


def _yields(loop: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(loop))


def _risks(statement: Statement) -> Iterator[str]:
    """Each risky call, and each of its arguments: an old call with new arguments is new."""
    for name, call in _references(statement):
        if (call or not _is_variable(statement, name)) and (kind := _kind_of_risk(name)):
            risk = f"{kind} calls: `{name}`"
            yield risk
            for argument in (*call.args, *call.keywords) if call else ():
                texts = (n.value for n in ast.walk(argument) if isinstance(n, ast.Constant))
                yield from (f"{risk}\n{getattr(argument, 'arg', '')}{text!r}" for text in texts)
    yield from _risky_forms(statement)


def _risky_forms(statement: Statement) -> Iterator[str]:
    """Risks that show in the code's form, where no import gives them away."""
    for node in statement.nodes:
        match node:
            case ast.Attribute(attr=name) if name in _RISKY_MEMBERS:
                yield f"{_RISKY_MEMBERS[name]} calls: `{name}`"
            case ast.Attribute(ast.Name(id=owner), "__dict__") if (
                owner in statement.source.imported_names
            ):
                yield f"eval calls: `{owner}.__dict__`"
            case ast.Call(ast.Name(id="getattr" | "vars" as name), [ast.Name(id=owner), *rest]):
                if owner in statement.source.imported_names and not (
                    rest and isinstance(rest[0], ast.Constant)
                ):
                    yield f"eval calls: `{name}({owner}, …)`"
            case ast.keyword(arg=name, value=ast.Constant(value=bool(on))):
                if _UNSAFE_SWITCHES.get(name or "") is on:
                    yield f"unsafe calls: `{name}={on}`"
            case ast.Call() if name_of(node) == "open" and _writes(node):
                yield "file-writing calls: `open`"


def _writes(call: ast.Call) -> bool:
    modes = [*call.args, *(word.value for word in call.keywords if word.arg == "mode")]
    texts = (str(mode.value) for mode in modes if isinstance(mode, ast.Constant))
    return any(re.fullmatch(r"[bt]?[wa][bt+]{0,2}", text) for text in texts)


def _is_variable(statement: Statement, name: str) -> bool:
    """Whether it is only named like a library, as a count of `requests` is."""
    source = statement.source
    imported = any(under(each.loads, name) for each in source.imports.values())
    return not imported and name not in BUILTINS and any(name in s for s in source.bound.values())


def _imports(source: Source) -> set[str]:
    return {each.loads for each in source.imports.values()} - {"importlib"}


def _kind_of_risk(name: str) -> str | None:
    return next((kind for kind, names in _RISKY.items() if names.fullmatch(name)), None)
