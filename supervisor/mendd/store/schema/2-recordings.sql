-- One for each incident. `doc` is the JSON of a Recording, without its `calls`.
CREATE TABLE recordings (
    incident INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    size INTEGER NOT NULL,
    doc BLOB NOT NULL,
    calls BLOB NOT NULL
);
CREATE INDEX recordings_by_age ON recordings (at, size);
