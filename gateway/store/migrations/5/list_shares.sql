-- Who may read and change a list besides its owner. The items keep their owner.
CREATE TABLE list_shares (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    list TEXT NOT NULL,
    person TEXT REFERENCES people ON DELETE CASCADE,  -- NULL: the whole household
    sources TEXT NOT NULL
);
CREATE INDEX list_shares_by_list ON list_shares (owner, list);
