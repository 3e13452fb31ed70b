CREATE TABLE precedents (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    keys_version TEXT NOT NULL,  -- of the code that wrote its rows in precedent_keys
    words TEXT NOT NULL,         -- what `search` looks through
    body BLOB NOT NULL           -- the Precedent, as JSON
);
CREATE INDEX precedents_by_keys_version ON precedents (keys_version);

-- Derived from precedents: a row for each kind of each one that is not retracted.
CREATE TABLE precedent_keys (
    n INTEGER NOT NULL,
    shelf INTEGER NOT NULL,  -- a hash of the kind and of where the precedent applies
    fix INTEGER NOT NULL,    -- a hash of the change, equal for copies of one fix
    score INTEGER NOT NULL,  -- wins less losses
    site TEXT NOT NULL,      -- sorts failing lines that are alike next to each other
    leads INTEGER NOT NULL DEFAULT 0,  -- the best copy of its fix on its shelf
    PRIMARY KEY (n, shelf)
) WITHOUT ROWID;
CREATE INDEX precedent_keys_by_fix ON precedent_keys (shelf, fix, score);
CREATE INDEX precedent_keys_by_site ON precedent_keys (shelf, site, score);
CREATE INDEX precedent_keys_by_score ON precedent_keys (shelf, score, site);
CREATE INDEX precedent_keys_leading ON precedent_keys (shelf, score, fix) WHERE leads;
CREATE UNIQUE INDEX precedent_keys_leader ON precedent_keys (shelf, fix) WHERE leads;

-- One row: the name that this project last went by.
CREATE TABLE precedents_home (project TEXT NOT NULL);

CREATE TABLE tombstones (
    id TEXT PRIMARY KEY,
    why TEXT NOT NULL,
    who TEXT NOT NULL,
    at REAL NOT NULL
);

-- What the bank has yet to hear of.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT,
    id TEXT,
    UNIQUE (kind, id)
);
