CREATE TABLE contacts (card TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE ledger (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    turn TEXT NOT NULL,
    owner TEXT NOT NULL,
    url TEXT NOT NULL,
    why TEXT NOT NULL,
    outcome TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    sent TEXT NOT NULL
);
CREATE INDEX ledger_by_time ON ledger (at, tokens);
