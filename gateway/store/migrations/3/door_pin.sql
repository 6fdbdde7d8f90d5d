-- At most one row: the PIN that opens a door from a shared device.
CREATE TABLE door_pin (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    salt BLOB NOT NULL,
    digest BLOB NOT NULL,  -- scrypt
    failure_count INTEGER NOT NULL,  -- consecutive
    attempted_at REAL NOT NULL
);
