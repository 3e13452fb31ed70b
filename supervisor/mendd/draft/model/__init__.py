"""The model drafter: show a model the crash and its precedents, and keep only its code."""

from mendd.draft.model.calls import Call, model_workers, probe_model
from mendd.draft.model.drafter import Unavailable, ask_in_turn, draft_with_model
from mendd.draft.model.prompt import Feedback

__all__ = [
    "Call",
    "Feedback",
    "Unavailable",
    "ask_in_turn",
    "draft_with_model",
    "model_workers",
    "probe_model",
]
