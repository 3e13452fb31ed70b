"""One consolidation, start to end. Each step commits in small pieces, and is safe to repeat."""

import contextlib
import tempfile
import time
from pathlib import Path

from mendd.config.model import Config
from mendd.config.secrets import secrets_of
from mendd.learn.consolidation.duplicates import merge_duplicates, wider_scopes
from mendd.learn.consolidation.tuning import keep_refusals, tune_replay
from mendd.learn.rules.evidence import gather
from mendd.protocol.upkeep import Changes, Contest, Expired, Merge
from mendd.store.database import Store
from mendd.store.expiry import expire
from mendd.store.journal import Journal


def consolidate(database: Path, config: Config, *, dry_run: bool = False) -> Changes:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(database)))
        if dry_run:  # The same work on a copy, so that it cannot differ from the real thing.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=database.parent)), "db")
            store.copy_to(copy)
            store = stack.enter_context(contextlib.closing(Store(copy)))
        # Replay and the rules take their lessons from attempts before the files behind them go.
        keep_refusals(store, secrets_of(config))
        gather(Journal(store), secrets_of(config))
        expired = expire(store, time.time() - config.memory.keep_output)
        merged = merge_duplicates(store)
        variants = tune_replay(store, config.memory.project)
        proposals = wider_scopes(store)
    return Changes(
        dry_run=dry_run,
        summary=_summary(merged, expired, variants),
        merged=merged,
        proposals=proposals,
        expired=expired,
        variants=variants,
    )


def _summary(merged: list[Merge], expired: Expired, variants: list[Contest]) -> str:
    counts = {
        "duplicates merged": len(merged),
        "variants promoted": sum(bool(contest.promoted) for contest in variants),
        "incidents archived": expired.incidents,
        "feed entries expired": expired.feed_entries,
        "model calls summed up": expired.model_calls,
        "file copies expired": expired.blobs,
    }
    return ", ".join(f"{what}: {count:,}" for what, count in counts.items() if count)


def handle(request: tuple[Path, Config, bool]) -> Changes:
    """For the daemon, in a worker."""
    database, config, dry_run = request
    return consolidate(database, config, dry_run=dry_run)
