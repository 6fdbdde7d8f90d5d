CREATE TABLE firmware_keys (
    fingerprint TEXT PRIMARY KEY,
    pem BLOB NOT NULL
);
CREATE TABLE firmware_releases (
    hardware TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    key TEXT NOT NULL REFERENCES firmware_keys ON DELETE CASCADE,
    manifest BLOB NOT NULL,
    signature BLOB NOT NULL,
    image BLOB NOT NULL,
    PRIMARY KEY (hardware, sequence)
);
CREATE TABLE firmware_rollouts (
    id TEXT NOT NULL,
    hardware TEXT PRIMARY KEY,
    sequence INTEGER NOT NULL,
    first TEXT,
    patience REAL NOT NULL,
    proven INTEGER NOT NULL,
    halted TEXT,
    FOREIGN KEY (hardware, sequence) REFERENCES firmware_releases ON DELETE CASCADE
);
CREATE TABLE firmware_devices (
    device TEXT PRIMARY KEY,
    hardware TEXT NOT NULL,
    version TEXT NOT NULL,
    sequence INTEGER,
    rollout TEXT,
    step TEXT NOT NULL,
    reason TEXT
);
