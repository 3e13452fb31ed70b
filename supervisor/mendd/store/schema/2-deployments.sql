-- Each service's last good run: `doc` is the JSON of a GoodRun.
CREATE TABLE good_runs (service TEXT PRIMARY KEY, doc BLOB NOT NULL);
-- The latest deployments and rollbacks: `doc` is the JSON of a Deployment.
CREATE TABLE deployments (id INTEGER PRIMARY KEY, doc BLOB NOT NULL);
-- It goes into the digests of variables, so that nobody can test a guess at one from its digest.
CREATE TABLE salt AS SELECT randomblob(16) AS value;
