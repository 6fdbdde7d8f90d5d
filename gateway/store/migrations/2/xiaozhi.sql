CREATE TABLE xiaozhi_devices (
    digest BLOB PRIMARY KEY, -- of the ids that it checks in with
    device TEXT NOT NULL REFERENCES devices
) WITHOUT ROWID;
