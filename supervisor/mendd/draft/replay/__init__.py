"""Replay: a precedent's fix, generalised and bound to a new crash. It uses no model.

`variants` is the whole job, and `replay` gives the first of them. The steps stand alone too:
`derive` a precedent's patterns, `find` their matches in a `Source`, and `rewrite` those.
"""

from mendd.code.edits import Unfit
from mendd.code.source import Source
from mendd.draft.replay.derive import derive
from mendd.draft.replay.drafter import replay, rewrite, variants
from mendd.draft.replay.pattern import Match, Pattern, find

__all__ = ["Match", "Pattern", "Source", "Unfit", "derive", "find", "replay", "rewrite", "variants"]
