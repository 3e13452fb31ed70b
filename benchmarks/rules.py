"""How long `mendd rules check` takes with 50 rules: `python benchmarks/rules.py [FOLDER]`.

It times the whole command on at least 100,000 lines of real code: by default, the first modules of
this Python's standard library. Many rules name common words, so nearly every file is parsed.
"""

import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import tomli_w

TARGET = 5.0
LINES = 100_000
ROUNDS = 3

REMOVED = [
    "time.clock",
    "cgi.escape",
    "collections.Mapping",
    "collections.Iterable",
    "fractions.gcd",
    "imp",
    "asyncio.coroutine",
    "base64.encodestring",
    "inspect.getargspec",
    "platform.linux_distribution",
    "builtins.xrange",
    "builtins.unicode",
    "builtins.basestring",
    "$A.iteritems",
    "$A.has_key",
    "$A.isAlive",
    "$A.getchildren",
    "$A.tostring",
    "os.errno",
    "sys.maxint",
]
UNGUARDED = {
    "ZeroDivisionError": ["$A / len($B)", "$A / sum($B)", "$A % len($B)", "$A / count"],
    "KeyError": ["$A['name']", "$A['id']", "sys.modules[$A]", "$A[$B] += $C", "config[$A]"],
    "IndexError": ["$A.split($B)[1]", "sys.argv[1]", "$A.splitlines()[0]"],
    "ValueError": ["max($A)", "min($A)", "json.loads($A)"],
    "AttributeError": ["re.match($A, $B).group", "$A.get($B).strip"],
    "StopIteration": ["next($A)"],
    "TypeError": ["json.loads(..., encoding=$A)", "asyncio.sleep(..., loop=$A)"],
}
REGEXES = [
    r"\beval\(",
    r"\bexec\(",
    r"shell\s*=\s*True",
    r"verify\s*=\s*False",
    r"except\s*:",
    r"\.utcnow\(\)",
    r"\bopen\([^)\n]*['\"]rU",
    r"==\s*None\b",
    r"^\s*from \S+ import \*",
    r"\w+\.mktemp\(",
]


def write_rules(folder: Path) -> int:
    checks = [{"pattern": name, "raises": "AttributeError"} for name in REMOVED]
    checks += [{"pattern": p, "raises": error} for error in UNGUARDED for p in UNGUARDED[error]]
    checks += [{"regex": regex} for regex in REGEXES]
    folder.mkdir()
    for number, check in enumerate(checks):
        rule = {"what": check.get("pattern") or check["regex"]} | check
        (folder / f"rule-{number}.toml").write_text(tomli_w.dumps(rule))
    return len(checks)


def copy_code(source: Path, folder: Path) -> int:
    lines = 0
    for number, path in enumerate(
        [*sorted(source.glob("*.py")), *sorted(source.glob("*/**/*.py"))]
    ):
        if lines >= LINES:
            break
        shutil.copy(path, folder / f"{number}_{path.name}")
        lines += path.read_bytes().count(b"\n")
    return lines


def main() -> int:
    source = Path(sys.argv[1] if sys.argv[1:] else sysconfig.get_path("stdlib"))
    command = [sys.executable, "-P", "-m", "mendd", "rules", "check", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch)).joinpath("config.toml").touch()
        rules, lines = write_rules(root / "rules"), copy_code(source, root)
        times = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            done = subprocess.run(command, cwd=root, capture_output=True, text=True)
            times.append(time.perf_counter() - began)
    if done.returncode > 1 or lines < LINES:
        sys.exit(done.stderr or f"{source} has only {lines:,} lines.")
    median, findings = statistics.median(times), len(json.loads(done.stdout))
    print(f"{rules} rules, {lines:,} lines, {findings} findings: {median:.2f} s", end=" ")
    print(f"(median of {ROUNDS}; the target is {TARGET:g} s)")
    return int(median > TARGET)


if __name__ == "__main__":
    sys.exit(main())
