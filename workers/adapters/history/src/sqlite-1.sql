-- Times are seconds since 1970.
CREATE TABLE fixes (
    key TEXT NOT NULL,
    time REAL NOT NULL,
    source TEXT NOT NULL,
    lat REAL NOT NULL,
    lon REAL NOT NULL,
    speed REAL,
    PRIMARY KEY (key, time, source)
) WITHOUT ROWID;

CREATE TABLE events (
    time REAL NOT NULL,
    lat REAL,
    lon REAL,
    id TEXT NOT NULL,
    stage TEXT NOT NULL,
    type TEXT NOT NULL,
    key TEXT,
    details TEXT NOT NULL,
    PRIMARY KEY (time, id)
) WITHOUT ROWID;
CREATE INDEX events_by_key ON events (substr(key, 1, 256), time);

CREATE TABLE results (
    time REAL NOT NULL,
    lat REAL,
    lon REAL,
    id TEXT NOT NULL,
    stage TEXT NOT NULL,
    type TEXT NOT NULL,
    key TEXT,
    details TEXT NOT NULL,
    PRIMARY KEY (time, id)
) WITHOUT ROWID;
CREATE INDEX results_by_key ON results (substr(key, 1, 256), time);
CREATE INDEX results_by_stage ON results (stage, time);

CREATE TABLE vehicles (
    key TEXT PRIMARY KEY,
    plate TEXT,
    plate_from TEXT,
    plate_letters TEXT,
    time REAL,
    lat REAL,
    lon REAL,
    speed REAL
) WITHOUT ROWID;

CREATE VIEW trips AS
SELECT id, stage, key, time - (details ->> 'duration') AS start_time, time AS end_time, lat, lon,
    details ->> 'distance' AS distance, details ->> 'duration' AS duration, details ->> 'peak' AS peak
FROM events WHERE type = 'trip.end';
