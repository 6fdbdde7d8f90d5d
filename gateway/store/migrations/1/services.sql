-- One row is an event, or a series with its exceptions, as iCalendar text.
CREATE TABLE calendar (
    owner TEXT NOT NULL,
    subscription TEXT NOT NULL, -- empty for the owner's own events
    uid TEXT NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    ical TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL,
    PRIMARY KEY (owner, subscription, uid)
);
CREATE TABLE pictures (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    at REAL NOT NULL,
    prompt TEXT NOT NULL,
    format TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE TABLE phoned (announcement TEXT PRIMARY KEY) WITHOUT ROWID;
