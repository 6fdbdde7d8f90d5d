-- One row for each passage. Most memories have one.
CREATE TABLE memories (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    part INTEGER NOT NULL,
    owner TEXT NOT NULL,
    kind TEXT NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL,
    nature TEXT NOT NULL,
    topic TEXT,  -- what a newer fact must be about to supersede it
    about_from REAL,  -- the days that it speaks of
    about_until REAL,
    fades INTEGER NOT NULL,
    confidence REAL NOT NULL,
    source TEXT NOT NULL,
    sources TEXT NOT NULL,
    local_only INTEGER NOT NULL,
    untrusted INTEGER NOT NULL,
    speaker TEXT NOT NULL,
    tells_when INTEGER NOT NULL,
    text TEXT NOT NULL,
    dated TEXT NOT NULL,
    terms TEXT NOT NULL,
    generation INTEGER NOT NULL,  -- of the encoder that made the vector
    vector BLOB NOT NULL,
    whole TEXT,  -- on the first of several passages
    UNIQUE (id, owner, part)
);
CREATE INDEX memories_by_owner ON memories (owner, kind, at);
CREATE INDEX memories_by_day ON memories (owner, kind, about_from) WHERE about_from IS NOT NULL;
CREATE INDEX memories_by_topic ON memories (owner, topic) WHERE topic IS NOT NULL;
CREATE INDEX memories_by_file ON memories (source) WHERE kind = 'document';
CREATE INDEX memories_by_generation ON memories (generation);
CREATE VIRTUAL TABLE memory_signs USING vec0 (shelf TEXT PARTITION KEY, signs BIT[384], chunk_size=256);
CREATE VIRTUAL TABLE memory_words USING fts5 (
    words, content='', contentless_delete=1, detail=none, tokenize='ascii'
);
CREATE TABLE shelves (shelf TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE encoders (generation INTEGER PRIMARY KEY, probe BLOB NOT NULL);
CREATE TABLE documents (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT) WITHOUT ROWID;
CREATE TABLE retention (owner TEXT PRIMARY KEY, days INTEGER NOT NULL) WITHOUT ROWID;
