CREATE TABLE wyoming_hosts (
    device TEXT NOT NULL,
    address TEXT NOT NULL,
    port INTEGER,
    PRIMARY KEY (device, address)
);
