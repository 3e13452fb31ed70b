-- Errors that a service survived, by replica and by hour since 1970. Crashes are in crash_days.
CREATE TABLE error_hours (
    hour INTEGER NOT NULL,
    service TEXT NOT NULL,
    unit TEXT NOT NULL,
    errors INTEGER NOT NULL,
    PRIMARY KEY (hour, service, unit)
) WITHOUT ROWID;
