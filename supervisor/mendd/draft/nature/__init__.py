"""Whether a draft is a repair or a choice. The rule is in `rule.py`; the rest finds its facts."""

from mendd.draft.nature.rule import nature_of

__all__ = ["nature_of"]
