"""`mendd.draft.replay`, under the name that release 0.1.0 documented."""

from mendd.draft.replay import Match, Pattern, Source, Unfit, derive, find, replay, rewrite

__all__ = ["Match", "Pattern", "Source", "Unfit", "derive", "find", "replay", "rewrite"]
