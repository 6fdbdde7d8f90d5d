-- AUTOINCREMENT never reuses an id, so a stale console page cannot tick off a newer item.
ALTER TABLE list_items RENAME TO old_list_items;
CREATE TABLE list_items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    list TEXT NOT NULL,
    text TEXT NOT NULL,
    owner TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL
);
INSERT INTO list_items SELECT * FROM old_list_items;
DROP TABLE old_list_items;
CREATE INDEX list_items_by_list ON list_items (owner, list);
