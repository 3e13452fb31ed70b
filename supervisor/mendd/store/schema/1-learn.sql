-- A duplicate, and the precedent that now stands for it. This host's business alone.
CREATE TABLE merged (id TEXT PRIMARY KEY, into_id TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX merged_by_survivor ON merged (into_id);

-- The promoted variant of a precedent: a Tuning, as JSON.
CREATE TABLE tunings (precedent TEXT PRIMARY KEY, doc BLOB NOT NULL);

-- The lesson of a draft that failed, which outlives the files that it was made from.
CREATE TABLE refusals (
    incident INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    doc BLOB,  -- an excerpt in the form of a Precedent, or NULL if none could be made
    PRIMARY KEY (incident, attempt)
);

-- A model's latest review of a file by a rubric: an Opinion, as JSON.
CREATE TABLE opinions (id TEXT PRIMARY KEY, file BLOB NOT NULL, doc BLOB NOT NULL);
CREATE INDEX opinions_by_file ON opinions (file);
