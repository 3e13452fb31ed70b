"""How often the mending is right, on real packages that crash. See docs/mending.md.

Exits 1 if a wrong fix was kept, and otherwise 2 if a case could not be measured.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import msgspec

import cases
from cases import Case, Unmeasured
from measure import Arm, Result, measure
from project import MENDD, Lessons
from report import report

ARMS = {
    "replay": "replay alone, with every lesson in memory",
    "starter": "replay alone, with the starter pack instead",
    "leave-one-out": "replay alone, without the lesson for the case's first crash",
    "model": "the model alone, with the precedents in its prompt",
    "model-bare": "the model alone, without them",
}


def parse(known: list[Case]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    arms = "; ".join(f"{name}: {meaning}" for name, meaning in ARMS.items())
    add("--arm", choices=ARMS, default="replay", help=f"{arms} (default: replay)")
    add("--only", nargs="+", metavar="ID", help=f"cases, or a set: {' or '.join(cases.SETS)}")
    add("--results", type=Path, metavar="FILE", help="append here, and skip the cases it holds")
    cache = cases.HERE.parents[1] / ".cache" / "mending"
    add("--cache", type=Path, default=cache, metavar="DIR", help="where packages are kept")
    add("--model", metavar="NAME", help="as litellm names it, such as openai/local")
    add("--api-base", metavar="URL", help="the model's server")
    add("--attempts", type=int, default=3, metavar="N", help="drafts for a case (default: 3)")
    add("--timeout", type=float, default=300, metavar="S", help="for a draft (default: 300)")
    add("--max-tokens", type=int, default=2048, metavar="N", help="in a draft (default: 2048)")
    options = parser.parse_args()

    ids = [case.id for case in known]
    if unknown := set(options.only or ()) - {*ids, *cases.SETS}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}. There are: {', '.join(ids)}")
    if options.arm.startswith("model") != bool(options.model):
        parser.error("--model goes with --arm model or --arm model-bare, and they need it")
    if sys.version_info[:2] != (3, 11) or not MENDD.exists():
        parser.error("run this with a Python 3.11 that has mendd installed: the cases crash on it")
    return options


def arm_of(options: argparse.Namespace) -> Arm:
    if not options.model:
        return Arm(options.arm)
    table = {
        "models": [options.model],
        "timeout": options.timeout,
        "max_tokens": options.max_tokens,
        "attempts_per_incident": options.attempts,
    }
    if options.api_base:
        table["api_base"] = options.api_base
    if options.arm == "model-bare":
        table["examples"] = 0
    return Arm(options.arm, table)


def recorded(file: Path, arm: Arm) -> dict[str, Result]:
    """What an earlier run of this arm, with the same settings, has measured."""
    results = {}
    for number, line in enumerate(file.read_bytes().splitlines() if file.exists() else (), 1):
        try:
            result = msgspec.json.decode(line, type=Result)
        except msgspec.DecodeError as error:
            why = f"{file}, line {number}, is not a result of this version ({error})"
            raise Unmeasured(f"{why}. Remove that line, or name another file.") from None
        if result.arm == arm:
            results[result.case] = result
    return results


def measure_all(pending: list[Case], arm: Arm, file: Path, cache: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="lessons-") as scratch, file.open("ab", 0) as out:
        lessons = None if arm.name == "starter" else Lessons(Path(scratch))
        for number, case in enumerate(pending, 1):
            try:
                result = measure(case, arm, lessons, cache)
                out.write(msgspec.json.encode(result) + b"\n")
                said = f"{result.outcome} ({result.seconds} s)"
            except Unmeasured as error:
                said = f"NOT MEASURED: {error}"
            print(f"[{number}/{len(pending)}] {case.id}: {said}", file=sys.stderr)


def main() -> int:
    known = cases.load()
    options = parse(known)
    arm, cache = arm_of(options), options.cache.resolve()
    chosen = [case for case in known if not options.only or {case.id, case.set} & {*options.only}]
    # A new file unless one is named, so that old results never pass for new ones.
    file = options.results or cache / f"{arm.name}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    done = recorded(file, arm)
    if pending := [case for case in chosen if case.id not in done]:
        print(f"If this is interrupted, go on with --results {file}", file=sys.stderr)
        measure_all(pending, arm, file, cache)
        done = recorded(file, arm)

    results = [done[case.id] for case in chosen if case.id in done]
    print(ARMS[arm.name] + (f" ({options.model})" if options.model else ""), end="\n\n")
    print("\n".join(report(results)))
    if missing := [case.id for case in chosen if case.id not in done]:
        print(f"not measured: {', '.join(missing)}")
    if any(result.outcome == "kept wrong" for result in results):
        return 1
    return 2 if missing else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Unmeasured, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
