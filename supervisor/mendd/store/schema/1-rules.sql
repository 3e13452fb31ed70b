-- What a kept or corrected fix shows, noted once, since the files behind an attempt expire.
CREATE TABLE rule_evidence (
    incident INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    kept INTEGER NOT NULL,
    doc BLOB NOT NULL,  -- a list of Evidence, as JSON
    PRIMARY KEY (incident, attempt, kept)
);

-- The rule files that mendd wrote. One that now differs, or is gone, was changed by a person.
CREATE TABLE rules_written (id TEXT PRIMARY KEY, digest TEXT NOT NULL);

-- One row: a digest of the evidence that those files were made from.
CREATE TABLE rules_basis (digest TEXT NOT NULL);

-- Kept fixes that are no longer in their files, and that a person has let go.
CREATE TABLE fixes_let_go (incident INTEGER PRIMARY KEY, attempt INTEGER NOT NULL);
