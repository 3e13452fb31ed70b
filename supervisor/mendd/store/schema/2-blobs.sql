-- Blobs that were kept for a record which has yet to be written. Expiry leaves them for a while.
CREATE TABLE blobs_awaited (digest TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
