"""The checks for JavaScript: `node --check`, then coarser forms of the rules for Python."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePath

from mendd.base.text import one_line
from mendd.code.javascript import Script
from mendd.crash.fault import fault_of
from mendd.crash.model import Crash
from mendd.draft.checks.finding import Finding, propose, refuse
from mendd.draft.types import Draft

NODE_TIMEOUT = 20

# Patterns run over tokens joined by single spaces, with `'` around every string.
_RULES = (
    (
        refuse,
        "it swallows the failure with",
        r"'(?:uncaughtException|unhandledRejection)'|\. (?:on|once) \( 'error'|allSettled"
        r"|setUncaughtExceptionCaptureCallback",
    ),
    (
        refuse,
        "it exits early with",
        r"(?:\. |\[ ')(?:exit|reallyExit|abort|kill)'?(?: \( \d+)?|exitCode|(?:exit|abort) [(,}:]",
    ),
    (
        refuse,
        "it could hang until the window is over:",
        r"while \( (?:true|1|! 0|! false) \)|for \( \)|setInterval|setTimeout|sleep \("
        r"|Atomics \. wait|stdin \. resume|new Promise \( (?:\( \)|\w+) => \{ \}",
    ),
    (
        refuse,
        "it removes work with",
        r"(?:if|while) \( (?:false|0|null|undefined|! true|! 1|1 ===? [02])(?= \)| &&)"
        r"|if \( (?:true|1) \) (?:\{ )?(?:return|continue|break)"
        r"|false &&|&& false|true \|\||\|\| true \)|of \[ \]|= (?:async )?\( \) => \{ \}",
    ),
    (
        propose,
        "it brings in process, network, eval or file-deleting calls:",
        r"'(?:node:)?(?:child_process|cluster|worker_threads|net|tls|dgram|dns|https?2?|vm|v8"
        r"|axios|undici|node-fetch|ws)'|(?:exec|execFile|spawn|fork|rm|rmdir|unlink|truncate"
        r"|rename|writeFile)(?:Sync)?(?: \( '\S*')?|fetch(?: \( '\S*')?|WebSocket|XMLHttpRequest"
        r"|eval|Function|\. constructor \(|import \(|require \( (?!'\S*' \))\S+"
        r"|(?:process|global|globalThis|fs) \[|https? \. (?:get|request)",
    ),
)
_KEYWORDS = re.compile(
    "async|await|break|case|catch|class|const|continue|default|delete|do|else|export|extends|false"
    "|finally|for|from|function|get|if|import|in|instanceof|let|new|null|of|return|set|static|as"
    "|super|switch|this|throw|true|try|typeof|undefined|var|void|while|yield|arguments"
)
_GLOBALS = re.compile(
    r"\w*(?:Error|Array)|ArrayBuffer|BigInt|Boolean|Buffer|Date|Infinity|Intl|JSON|Map|Math|NaN"
    "|Number|Object|Promise|Proxy|Reflect|RegExp|Set|String|Symbol|Text(?:En|De)coder|URL|Function"
    "|URLSearchParams|Weak(?:Map|Set|Ref)|AbortController|console|process|require|module|exports"
    "|__dirname|__filename|global|globalThis|parseInt|parseFloat|isNaN|isFinite|structuredClone"
    "|(?:en|de)codeURI(?:Component)?|atob|btoa|crypto|performance|fetch|eval|queueMicrotask"
    "|(?:set|clear)(?:Timeout|Interval|Immediate)|WebSocket"
)
_OPERATORS = {"typeof", "instanceof", "in", "===", "!==", "..."}  # each can stand in for a call
_PRINTERS = ("print", "puts", "log", "debug", "error")
_NAME = re.compile(r"[A-Za-z_$][\w$]*")

# Queries for tree-sitter.
_JUMPS = "[(return_statement) (break_statement) (continue_statement)] @found"
_BRANCHES = "(if_statement) @found"
_THROWS = "(throw_statement) @found"
_HANDLERS = """
(catch_clause body: (_) @found)
(call_expression
    function: (member_expression property: (_) @name (#eq? @name "catch")) arguments: (_) @found)
"""
_NAMED_FUNCTIONS = """
(function_declaration name: (_) @found)
(variable_declarator name: (identifier) @found value: [(function_expression) (arrow_function)])
"""
_EXPORTED = """
(export_statement (function_declaration name: (_) @found))
(export_statement (_ (variable_declarator name: (_) @found)))
"""
_USED = "[(identifier) (shorthand_property_identifier)] @found"
_DECLARED = """
(_ name: (identifier) @found) (_ parameter: (identifier) @found) (_ alias: (identifier) @found)
(formal_parameters (identifier) @found) (for_in_statement left: (identifier) @found)
(import_clause (identifier) @found) (namespace_import (identifier) @found)
(array_pattern (identifier) @found) (rest_pattern (identifier) @found)
(pair_pattern value: (identifier) @found) (assignment_pattern left: (identifier) @found)
(shorthand_property_identifier_pattern) @found
"""


def objections(draft: Draft, crash: Crash) -> Iterator[Finding]:
    if problem := _syntax_problem(draft):
        yield refuse(problem)
    before, after = Script(draft.before), Script(draft.after)
    old, new = _words(before), _words(after)
    if old == new:
        yield refuse("it changes nothing that runs")
    if _swallowers(after) > _swallowers(before):
        yield refuse("it swallows the failure: a handler does not throw again")
    for weigh, reason, pattern in _RULES:
        for found in _count(pattern, new) - _count(pattern, old):
            yield weigh(f"{reason} `{one_line(found, 40)}`")
    if _unreachable(after) > _unreachable(before):
        yield refuse("it removes work: code after a `return` no longer runs")
    yield from _removals(_with_console(old, new, crash), new, crash)
    for name in sorted(_never_called(after) - _never_called(before)):
        yield refuse(f"it removes work: nothing calls `{name}`")
    for name in sorted(_undeclared(after) - _undeclared(before)):
        yield refuse(f"it uses `{name}`, which is not defined")


def _syntax_problem(draft: Draft) -> str:
    node = shutil.which("node")
    if node is None:
        return "JavaScript is checked with `node --check`, and there is no node on mendd's PATH"
    suffix = PurePath(draft.file).suffix.lower()
    try:
        if suffix not in (".mjs", ".cjs"):  # package.json decides, so go by what the file was
            suffixes = [s for s in (".cjs", ".mjs") if not _node_check(node, draft.before, s)]
        else:
            suffixes = [suffix]
        problems = [_node_check(node, draft.after, s) for s in suffixes[:1] or (".cjs", ".mjs")]
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"`node --check` could not be run: {one_line(str(error))}"
    return f"it does not compile: {problems[0]}" if all(problems) else ""


def _node_check(node: str, text: str, suffix: str) -> str:
    env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    with tempfile.TemporaryDirectory(prefix="mendd-") as folder:
        copy = Path(folder, "draft" + suffix)
        copy.write_text(text, encoding="utf-8", errors="replace")
        result = subprocess.run(
            [node, "--check", copy],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=NODE_TIMEOUT,
            env=env,
        )
    if result.returncode == 0:
        return ""
    error = re.search(r"^\w*Error: .*", result.stderr.decode(errors="replace"), re.MULTILINE)
    return one_line(error[0]) if error else f"node exited with status {result.returncode}"


def _words(script: Script) -> list[str]:
    """The tokens, without semicolons, and with each string in one spelling."""
    return [
        "'" + re.sub(r"\s", "_", token.text[1:-1]) + "'" if token.is_text else token.text
        for token in script.tokens()
        if token.text != ";"
    ]


def _count(pattern: str, words: list[str]) -> Counter[str]:
    return Counter(re.findall(rf"(?<!\S)(?:{pattern})(?!\S)", " ".join(words)))


def _swallowers(script: Script) -> int:
    """Handlers that may end without throwing, and `finally` blocks that return."""
    count = sum(
        not script.find(_THROWS, body) or bool(script.find(_JUMPS + _BRANCHES, body))
        for body in script.find(_HANDLERS)
    )
    endings = script.find("(finally_clause) @found")
    return count + sum(bool(script.find("(return_statement) @found", body)) for body in endings)


def _with_console(old: list[str], new: list[str], crash: Crash) -> list[str]:
    """The old code with `console` for a missing function that printed: there, logging is work."""
    fault = fault_of(crash)
    if fault.family != "member" or fault.name not in _PRINTERS or not fault.owner:
        return old
    owner, text = re.escape(fault.owner), " ".join(old)
    text = re.sub(rf"(?<!\S){owner} \. {fault.name} \(", "console . log (", text)
    if fault.owner not in new:
        text = re.sub(rf"(?:const|let|var) {owner} = require \( \S+ \)", "", text)
    return text.split()


def _removals(old: list[str], new: list[str], crash: Crash) -> Iterator[Finding]:
    kept = r"throw|assert|(?:function|class|exports \.) [\w$]+|export"
    for found in _count(kept, old) - _count(kept, new):
        yield refuse(f"it removes work: `{found}`")
    lost, won = _calls(old) - _calls(new), _calls(new) - _calls(old)
    gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
    is_blamed = all(name in crash.message for name in lost)
    if lost.total() > won.total() and not (is_blamed and come.keys() & _OPERATORS):
        yield refuse(f"it removes work: the call to `{min(lost)}`")
    used = [word for word in gone if _is_name(word)]
    if used and not any(_is_computed(word) for word in come):
        yield refuse(f"it removes work: the use of `{used[0]}`")
    if not gone and _calls(old) == _calls(new) and "console" in come and "if" not in come:
        yield refuse("it changes nothing but logging")


def _is_name(word: str) -> bool:
    return bool(_NAME.fullmatch(word)) and not _KEYWORDS.fullmatch(word)


def _is_computed(word: str) -> bool:
    is_logging = word in ("console", "log", "error", "warn")
    return word in _OPERATORS or (_is_name(word) and not is_logging and word != "NaN")


def _calls(words: list[str]) -> Counter[str]:
    return Counter(
        word
        for at, word in enumerate(words[:-1])
        if words[at + 1] == "(" and words[at - 2] != "console"
        if _is_name(word) or words[at - 1] == "."
    )


def _unreachable(script: Script) -> int:
    """The jumps that have more code after them in their block."""
    harmless = ("comment", "empty_statement", "function_declaration", "else_clause")
    count = 0
    for jump in script.find(_JUMPS):
        following = jump.next_named_sibling
        while following and following.type in harmless:
            following = following.next_named_sibling
        count += following is not None
    return count


def _never_called(script: Script) -> set[str]:
    uses = Counter(script.texts(_USED))
    private = set(script.texts(_NAMED_FUNCTIONS)) - set(script.texts(_EXPORTED))
    return {name for name in private if uses[name] == 1}


def _undeclared(script: Script) -> set[str]:
    """Names that are used but declared nowhere in the file, whatever the scope."""
    names = set(script.texts(_USED)) - set(script.texts(_DECLARED))
    return {name for name in names if _is_name(name) and not _GLOBALS.fullmatch(name)}
