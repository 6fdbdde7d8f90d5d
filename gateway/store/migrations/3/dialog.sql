-- Conversations whose next request is local-only, because privacy was requested at `at`.
CREATE TABLE private_next (conversation TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
