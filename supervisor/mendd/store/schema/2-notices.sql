-- Notices that wait to be sent, and recent ones that were. Each `doc` is the JSON of an `Entry`
-- in notify/outbox.py. Ids rise with time.
CREATE TABLE notices (id INTEGER PRIMARY KEY, doc TEXT NOT NULL);
