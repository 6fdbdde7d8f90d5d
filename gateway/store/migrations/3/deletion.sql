-- Messages that no prompt may hold. See gateway/memory/exclusions.py.
CREATE TABLE exclusions (
    item TEXT NOT NULL,  -- the id of a turn or summary; empty for a memory's own text
    digest BLOB NOT NULL,  -- of the owner's id and the message's digest
    memory TEXT NOT NULL,  -- the fingerprint of a quarantined memory; empty if the exclusion is permanent
    UNIQUE (item, digest, memory)
);
CREATE INDEX exclusions_by_digest ON exclusions (digest);
-- At most one row: the last entry of deletions.journal that this store includes.
CREATE TABLE journal_position (id INTEGER PRIMARY KEY CHECK (id = 1), entry TEXT NOT NULL);
