"""How long the read gate takes as memory grows: `python benchmarks/gate.py [SIZE...]`.

The worst case: every precedent is of the crash's kind. Half are copies of one fix and half are
all different. Hidden among them are the most proven one and the one most like the crash.
"""

import contextlib
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from mendd.crash.model import Crash, Frame
from mendd.heal.read_gate import judge
from mendd.store.database import Store
from mendd.store.precedent import Precedent
from mendd.store.precedents import Precedents

TARGET = 0.050
ROUNDS = 50


def crash_at(line: str) -> Crash:
    frame = Frame(file="job.py", line=1, source=line, own=True)
    error = {"type": "ZeroDivisionError", "message": "division by zero"}
    return Crash(runtime="python", frames=(frame,), file="job.py", line=1, cause="code", **error)


def solved(id: str, line: str, fixed: str, wins: int) -> Precedent:
    known = {"author": "benchmark", "origin": "taught", "project": "shop"}
    return Precedent(id=id, crash=crash_at(line), before=line, after=fixed, wins=wins, **known)


def filler(n: int, wins: int) -> Precedent:
    line = f"mean{n} = total / count{n % 500}(rows)"
    fixed = f"{line} if rows else 0" if n % 2 else f"mean{n} = safe{n}(total, rows)"
    return solved(f"{n:016x}", line, fixed, wins)


def measure(path: Path) -> tuple[list[float], bool]:
    """Each round opens the file anew, so SQLite's own cache is cold."""
    crash, times, kept = crash_at("return failed / len(deliveries)"), [], True
    for _ in range(ROUNDS):
        with contextlib.closing(Store(path)) as store:
            memory = Precedents(store)
            started = time.perf_counter()
            verdict = judge(crash, memory.recall(crash, project="shop", service="api"))
            times.append(time.perf_counter() - started)
        ids = [precedent.id for precedent in verdict.precedents]
        kept &= ids[0] == "proven" and "alike" in ids
    return times, kept


def main() -> int:
    chance, held, met = random.Random(0), 2, True
    print("precedents  median  slowest  best kept  file")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mendd.db")
        for size in sorted(map(int, sys.argv[1:])) or (10_000, 100_000):
            with contextlib.closing(Store(path)) as store, store.transaction():
                memory = Precedents(store)
                memory.add(solved("proven", "x = a // b", "x = a // (b or 1)", 50))
                memory.add(solved("alike", "return a / len(b)", "return a / max(len(b), 1)", 0))
                for n in range(held, size):
                    memory.add(filler(n, chance.randrange(10)), share=False)
            held = size
            times, kept = measure(path)
            met &= kept and max(times) <= TARGET
            print(
                f"{size:>10,} {statistics.median(times) * 1000:4.1f} ms {max(times) * 1000:5.1f} ms"
                f"  {'yes' if kept else 'NO':9}  {path.stat().st_size / 1e6:.0f} MB"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
