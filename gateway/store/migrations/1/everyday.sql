CREATE TABLE schedule (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    due REAL NOT NULL,
    device TEXT NOT NULL,
    set_by TEXT NOT NULL,
    boot TEXT,
    deadline REAL,
    length INTEGER,
    paused REAL,
    repeat TEXT,
    first TEXT,
    call TEXT,
    rang REAL,
    owner TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
);
CREATE TABLE list_items (
    id INTEGER PRIMARY KEY,
    list TEXT NOT NULL,
    text TEXT NOT NULL,
    owner TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
);
CREATE INDEX list_items_by_list ON list_items (owner, list);
