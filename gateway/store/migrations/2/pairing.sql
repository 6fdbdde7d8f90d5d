-- A paired device fetches its present token with its key, so a rotation cannot strand it.
CREATE TABLE device_keys (
    device TEXT PRIMARY KEY REFERENCES devices,
    digest BLOB NOT NULL
);
CREATE TABLE sightings (
    device TEXT PRIMARY KEY,
    seen REAL,
    battery INTEGER,
    version TEXT,
    hardware TEXT
);
