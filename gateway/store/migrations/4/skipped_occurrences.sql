-- The intervals in which a series has no occurrence: a JSON array of [start, end] timestamps.
ALTER TABLE schedule ADD COLUMN skipped TEXT NOT NULL DEFAULT '[]';
