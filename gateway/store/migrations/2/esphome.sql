CREATE TABLE esphome_devices (
    device TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    port INTEGER NOT NULL,
    node TEXT NOT NULL,
    mac TEXT NOT NULL,
    key TEXT
);
