"""Opening the database. Whatever is wrong with it, supervising goes on."""

from typing import NamedTuple

from msgspec.structs import replace

from mendd.config.model import Config, Heal, Memory
from mendd.home import Home
from mendd.store.database import Store, StoreCorrupt, StoreError, set_aside
from mendd.store.feed import Feed
from mendd.store.precedents import Precedents

_PATIENCE = 0.25  # seconds; waiting longer for another writer would delay restarts


class Storage(NamedTuple):
    store: Store
    precedents: Precedents
    feed: Feed
    problem: str = ""

    def usable(self, config: Config) -> Config:
        """With no journal on disk, nothing may be patched."""
        if self.store.path:
            return config
        alone = Memory(project=config.memory.project)
        return replace(config, heal=Heal(drafters=()), model=None, memory=alone)


def open_storage(home: Home, aside: str) -> Storage:
    """`aside` is where an earlier daemon has put a corrupt database."""
    try:
        try:
            storage = _opened(Store(home.database, patience=_PATIENCE))
        except StoreCorrupt:
            aside = str(set_aside(home.database))
            storage = _opened(Store(home.database, patience=_PATIENCE))
    except (StoreError, OSError) as error:
        problem = f"nothing is mended or remembered until `mendd upgrade`: {error}"
        return _opened(Store(None))._replace(problem=problem)
    problem = f"the database was corrupt. It is kept as {aside}; memory starts afresh"
    return storage._replace(problem=problem) if aside else storage


def _opened(store: Store) -> Storage:
    return Storage(store, Precedents(store), Feed(store))
