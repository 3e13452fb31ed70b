"""Replay: a precedent's fix, generalised and bound to a new crash. No model, no table of bugs.

`replay` is the whole job. Its steps stand alone too: `derive` a precedent's patterns, `find` their
matches in a `Source`, and `rewrite` those.
"""

from mendd.draft.replay.derive import derive
from mendd.draft.replay.drafter import replay, rewrite
from mendd.draft.replay.patch import Unfit
from mendd.draft.replay.pattern import Match, Pattern, find
from mendd.draft.replay.source import Source

__all__ = ["Match", "Pattern", "Source", "Unfit", "derive", "find", "replay", "rewrite"]
