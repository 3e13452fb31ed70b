-- Precedents that were marked as a choice, and that a person has since vouched for on this host.
CREATE TABLE overruled (id TEXT PRIMARY KEY);
