-- Each `doc` is the JSON of a struct in incident.py. The other columns repeat parts of it.
CREATE TABLE incidents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    service TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX incidents_by_crash ON incidents (service, fingerprint);
CREATE INDEX incidents_by_state ON incidents (state, service);

CREATE TABLE attempts (
    incident INTEGER NOT NULL,
    number INTEGER NOT NULL,
    patch TEXT NOT NULL,
    outcome TEXT NOT NULL,
    exposed INTEGER NOT NULL,
    doc TEXT NOT NULL,
    PRIMARY KEY (incident, number)
);
CREATE INDEX attempts_by_patch ON attempts (patch);
CREATE INDEX attempts_by_outcome ON attempts (outcome);
CREATE INDEX attempts_exposed ON attempts (exposed) WHERE exposed;

-- The contents of files, by SHA-256.
CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE feed (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    service TEXT,
    incident INTEGER,
    text TEXT NOT NULL
);
CREATE INDEX feed_by_incident ON feed (incident) WHERE incident IS NOT NULL;

CREATE TABLE model_calls (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    service TEXT NOT NULL,
    incident INTEGER NOT NULL,
    model TEXT NOT NULL DEFAULT '',
    problem TEXT NOT NULL DEFAULT '',
    tokens INTEGER NOT NULL DEFAULT 0,
    cost REAL
);
CREATE INDEX model_calls_by_time ON model_calls (at);

-- Crashes by UTC day, since an incident's count has no dates.
CREATE TABLE crash_days (
    incident INTEGER NOT NULL,
    day INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    PRIMARY KEY (incident, day)
);
