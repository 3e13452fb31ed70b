-- Rules and opinions, as they are to be mirrored into the bank.
CREATE TABLE mirrored (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);

-- An id follows from the content, so a precedent that lost a secret on its way out has two.
CREATE TABLE aliases (
    id TEXT NOT NULL,
    sent_as TEXT NOT NULL,
    PRIMARY KEY (id, sent_as)
) WITHOUT ROWID;
CREATE INDEX aliases_by_sent_as ON aliases (sent_as);
