-- A row for each table that format 2 adds to the rows of tests/support/format_1.sql.
INSERT INTO console_owner SELECT 1, id, x'01', x'02' FROM people LIMIT 1;
INSERT INTO console_sessions VALUES ('session', 'Firefox', 1800000000, 1800000000, NULL);
INSERT INTO console_links VALUES ('link', 'setup', 4000000000, NULL, NULL);
INSERT INTO secrets VALUES ('cloud', 'https://cloud.example/v1', 'sk-example');
INSERT INTO esphome_devices VALUES ('deba215fac0', '127.0.0.1', 6053, 'voice-pe', '02:00:00:00:00:01', NULL);
INSERT INTO device_keys VALUES ('d3e63b98a97', x'03');
INSERT INTO sightings VALUES ('d3e63b98a97', 1800000000, 80, '1.0', 'pico');
INSERT INTO firmware_keys VALUES ('fingerprint', x'04');
INSERT INTO firmware_releases VALUES ('pico', 1, 'fingerprint', x'05', x'06', x'07');
INSERT INTO firmware_rollouts VALUES ('rollout', 'pico', 1, 'd3e63b98a97', 600, 1, NULL);
INSERT INTO firmware_devices VALUES ('d3e63b98a97', 'pico', '1.0', 1, 'rollout', 'done', NULL);
INSERT INTO metrics_token VALUES (x'08');
INSERT INTO wyoming_hosts VALUES ('deba215fac0', '127.0.0.1', 10321);
INSERT INTO xiaozhi_devices VALUES (x'09', 'd17003d7033');
