"""The checks for JavaScript: `node --check`, then the rules for Python as far as tokens tell."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePath

from mendd.base.text import one_line
from mendd.crash.model import Crash
from mendd.draft.checks.finding import Objection, needs_test, propose, refuse
from mendd.draft.checks.jstokens import closers, tokens
from mendd.draft.checks.size import hunks
from mendd.draft.types import Draft

NODE_TIMEOUT = 20

# Patterns run over tokens joined by single spaces, with `'` around every string.
_CONSTANT = r"(?:- )?(?:\d\S*|null|undefined|true|false|NaN|'\S*'|\[ \]|\{ \})"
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
        r"while \( (?:true|1|! 0|! false) \)|for \( ; ; \)|setInterval|setTimeout|sleep \("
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
    (propose, "it could only put the crash off with", r"while"),
    (
        needs_test,
        "it invents a value or skips a case with",
        rf"\?\.|\?\?=?|\|\|=?|&&=?|\?|if|continue|break|return(?: {_CONSTANT}| ;| \}})"
        rf"|Math \. (?:max|min)|\. filter|[=:] {_CONSTANT}|\d\S*|\[ \]|\{{ \}}|''|null|undefined",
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
_ENDINGS = {"return", "break", "continue", "null", "undefined", "true", "false", "]"}
_OPERATORS = {"typeof", "instanceof", "in", "===", "!==", "..."}  # each can stand in for a call
_DECLARING = {"const", "let", "var", "function", "class", "import", "as"}
_MISSING_PRINTER = re.compile(r"([\w$]+)\.(print|puts|log|debug|error) is not a function")
_NAME = re.compile(r"[A-Za-z_$][\w$]*")


def objections(draft: Draft, crash: Crash) -> Iterator[Objection]:
    if problem := _syntax_problem(draft):
        yield refuse(problem)
    old, new = _words(draft.before), _words(draft.after)
    if [word for word in old if word != ";"] == [word for word in new if word != ";"]:
        yield refuse("it changes nothing that runs")
    if _swallowers(new) > _swallowers(old):
        yield refuse("it swallows the failure: a handler does not throw again")
    for weigh, reason, pattern in _RULES:
        for found in _count(pattern, new) - _count(pattern, old):
            yield weigh(f"{reason} `{one_line(found, 40)}`")
    yield from _removals(_with_console(old, new, crash), new, crash)
    for name in sorted(_never_called(new) - _never_called(old)):
        yield refuse(f"it removes work: nothing calls `{name}`")
    for name in sorted(_undeclared(new) - _undeclared(old)):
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


def _words(text: str) -> list[str]:
    """The tokens, with the semicolons that line ends imply, and each string in one spelling."""
    words, end = [";"], 0
    for token in tokens(text):
        last = words[-1]
        may_end = last in _ENDINGS or last[0] in "'0123456789" or _is_name(last)
        if may_end and _NAME.fullmatch(token.text) and "\n" in text[end : token.start]:
            words.append(";")
        inner = re.sub(r"\s", "_", token.text[1:-1])
        words.append(f"'{inner}'" if token.is_text else token.text)
        end = token.start + len(token.text)
    return words


def _count(pattern: str, words: list[str]) -> Counter[str]:
    return Counter(re.findall(rf"(?<!\S)(?:{pattern})(?!\S)", " ".join(words)))


def _swallowers(words: list[str]) -> int:
    """Handlers that do not end by throwing, and `finally` blocks that return."""
    closing, count = closers(words), 0
    for at, word in enumerate(words[:-1]):
        if word not in ("catch", "finally"):
            continue
        start = at + 1
        if word == "catch" and words[at - 1] != "." and words[start] == "(":
            start = closing.get(start, start) + 1
        body = {*words[start : closing.get(start, start)]}
        if word == "finally":
            count += "return" in body and words[at - 1] != "."
        else:
            count += "throw" not in body or bool(body & {"if", "return", "continue", "break"})
    return count


def _with_console(old: list[str], new: list[str], crash: Crash) -> list[str]:
    """The old code with `console` for a missing function that printed: there, logging is work."""
    found = _MISSING_PRINTER.match(crash.message)
    if not found:
        return old
    owner, text = re.escape(found[1]), " ".join(old)
    text = re.sub(rf"(?<!\S){owner} \. {found[2]} \(", "console . log (", text)
    if found[1] not in new:
        text = re.sub(rf"(?:const|let|var) {owner} = require \( \S+ \)(?: ;)?", "", text)
    return text.split()


def _removals(old: list[str], new: list[str], crash: Crash) -> Iterator[Objection]:
    kept = r"throw|assert|(?:function|class|exports \.) [\w$]+|export"
    for found in _count(kept, old) - _count(kept, new):
        yield refuse(f"it removes work: `{found}`")
    if _early_ends(new) > _early_ends(old):
        yield refuse("it removes work: code after a `return` no longer runs")
    lost, won = _calls(old) - _calls(new), _calls(new) - _calls(old)
    gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
    is_blamed = all(name in crash.message for name in lost)
    if lost.total() > won.total() and not (is_blamed and come.keys() & _OPERATORS):
        yield refuse(f"it removes work: the call to `{min(lost)}`")
    elif not is_blamed:
        yield needs_test(f"it calls something else in place of `{min(lost)}`")
    used = [word for word in gone if _is_name(word)]
    if used and not any(_is_computed(word) for word in come):
        yield refuse(f"it removes work: the use of `{used[0]}`")
    for was, now in hunks(old, new):
        if len(was) > len(now) + 2 and gone:
            yield needs_test(f"it does less work: `{one_line(' '.join(was), 40)}` is gone")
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


def _early_ends(words: list[str]) -> int:
    """Unconditional jumps that have more code after them in their block."""
    closing, count = closers(words), 0
    for at, word in enumerate(words):
        if word in ("return", "continue", "break") and words[at - 1] not in (")", "else", ":"):
            while at < len(words) and words[at] not in (";", "}"):
                at = closing.get(at, at) + 1
            following = words[at + 1 : at + 2] if words[at : at + 1] == [";"] else []
            count += following not in ([], ["}"], ["case"], ["default"], ["function"])
    return count


def _never_called(words: list[str]) -> set[str]:
    uses = Counter(words)
    assigned = r"(?<!export )(?:const|let|var) (\S+) = (?:async )?(?:function|\( \) =>)"
    found = re.findall(rf"[;{{}}] function (\S+)|{assigned}", " ".join(words))
    return {name for names in found for name in names if uses[name] == 1}


def _undeclared(words: list[str]) -> set[str]:
    """Names that are read but declared nowhere in the file, whatever the scope."""
    closing = closers(words)
    declared, read = set(), set()
    for at, word in enumerate(words):
        before, after = words[at - 1], words[at + 1 : at + 2]
        if at in closing:
            end = closing[at]
            heads = before not in ("if", "while", "for", "switch", "with")
            parameters = word == "(" and heads and words[end + 1 : end + 2] in (["=>"], ["{"])
            if parameters or before in ("const", "let", "var", "import"):
                declared.update(words[max(at - 1, 0) : end])
        elif _is_name(word) and before not in (".", "?.", "#") and after != [":"]:
            if before in _DECLARING or after == ["=>"] or (before == "," and after == ["="]):
                declared.add(word)
            read.add(word)
    return {name for name in read - declared if not _GLOBALS.fullmatch(name)}
