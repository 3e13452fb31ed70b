-- Standing approvals: `doc` is the JSON of an Approval.
CREATE TABLE approvals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    service TEXT NOT NULL,
    change TEXT NOT NULL,
    doc BLOB NOT NULL,
    UNIQUE (service, change)
);
