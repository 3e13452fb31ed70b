"""Where rules bear on healing. `learn` fills this in, so that healing need not import it."""

from mendd.config.model import Service
from mendd.draft.types import Draft, Site


class Counsel:
    def objection(self, service: Service, draft: Draft) -> str:
        """Why the draft must be refused, if it must. Called in a thread."""
        return ""

    def guidance(self, service: Service, site: Site) -> list[str]:
        """What the model should be told."""
        return []

    def changed(self) -> None:
        """A fix has been kept or taken back, or memory has changed. Must return at once."""
