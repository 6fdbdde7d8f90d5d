CREATE TABLE people (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    local_only INTEGER NOT NULL
);
CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    token TEXT NOT NULL UNIQUE,
    person TEXT REFERENCES people,
    plain INTEGER NOT NULL,
    language TEXT,
    local_only INTEGER NOT NULL,
    revoked INTEGER NOT NULL,
    room TEXT
);
CREATE TABLE seen_messages (
    digest BLOB PRIMARY KEY,
    until REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE announcements (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    at REAL NOT NULL,
    device TEXT,
    owner TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
);
