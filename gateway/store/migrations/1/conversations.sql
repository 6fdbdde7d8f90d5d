CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    owner TEXT NOT NULL,
    device TEXT NOT NULL,
    at REAL NOT NULL,
    route TEXT NOT NULL,
    health INTEGER NOT NULL,
    said TEXT NOT NULL,
    said_digest BLOB NOT NULL,
    said_local_only INTEGER NOT NULL,
    reply TEXT NOT NULL,
    reply_digest BLOB NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL,
    timings TEXT NOT NULL
);
CREATE INDEX turns_by_conversation ON turns (conversation, at);
CREATE INDEX turns_by_said ON turns (said_digest);
CREATE INDEX turns_by_reply ON turns (reply_digest);
CREATE TABLE summaries (
    conversation TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    text TEXT NOT NULL,
    until REAL NOT NULL,  -- the time of the last turn that it covers
    owner TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
) WITHOUT ROWID;
