-- At most one row: the SHA-256 of the token that reads /metrics.
CREATE TABLE metrics_token (digest BLOB PRIMARY KEY) WITHOUT ROWID;
