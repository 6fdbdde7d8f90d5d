CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    turn TEXT NOT NULL,
    owner TEXT NOT NULL,
    device TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    decision TEXT NOT NULL,
    result TEXT NOT NULL,
    ms REAL NOT NULL
);
CREATE INDEX audit_by_turn ON audit (turn);
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    at REAL NOT NULL,
    turn TEXT NOT NULL,
    person TEXT,
    device TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
);
