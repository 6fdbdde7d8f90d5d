-- At most one row. With none, nobody has set the console up.
CREATE TABLE console_owner (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    person TEXT NOT NULL,
    salt BLOB NOT NULL,
    password BLOB NOT NULL  -- scrypt
);
CREATE TABLE console_sessions (
    id TEXT PRIMARY KEY,  -- a digest of the cookie
    browser TEXT NOT NULL,
    began REAL NOT NULL,
    seen REAL NOT NULL,
    device TEXT  -- the one that this browser became, which ends with the session
) WITHOUT ROWID;
-- One-time links: the owner's, and invitations to phones.
CREATE TABLE console_links (
    id TEXT PRIMARY KEY,  -- a digest of the code
    kind TEXT NOT NULL,
    until REAL NOT NULL,
    name TEXT,
    person TEXT
) WITHOUT ROWID;
-- Keys that were typed into the console. See gateway/admin/settings/secrets.py.
CREATE TABLE secrets (
    section TEXT NOT NULL,
    address TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (section, address)
) WITHOUT ROWID;
CREATE INDEX turns_in_order ON turns (at);
CREATE INDEX ledger_of_turn ON ledger (turn);
