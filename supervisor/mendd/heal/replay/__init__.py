"""Replay: a precedent's fix, generalised and bound to a new crash. No model, no table of bugs.

`replay` is the whole job. Its steps stand alone too: `derive` a precedent's patterns, `find` their
matches in a `Source`, and `rewrite` those.
"""

from mendd.heal.replay.derive import derive
from mendd.heal.replay.drafter import replay, rewrite
from mendd.heal.replay.patch import Unfit
from mendd.heal.replay.pattern import Match, Pattern, find
from mendd.heal.replay.source import Source

__all__ = ["Match", "Pattern", "Source", "Unfit", "derive", "find", "replay", "rewrite"]
