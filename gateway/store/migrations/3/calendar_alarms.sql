-- One row per series that has a VALARM. The foreign key and the triggers keep it correct under any statement
-- on `calendar`. A subscription's alarms do not ring. See gateway/features/calendar/alarms.py.
CREATE TABLE calendar_alarms (
    owner TEXT NOT NULL,
    subscription TEXT NOT NULL,
    uid TEXT NOT NULL,
    next_check REAL NOT NULL DEFAULT 0,
    checked_until REAL,  -- no alarm that was due by this time rings again
    entry_id TEXT,  -- of the reminder in `schedule` for the latest alarm, until that expires
    PRIMARY KEY (owner, subscription, uid),
    FOREIGN KEY (owner, subscription, uid) REFERENCES calendar ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;
CREATE INDEX calendar_alarms_by_time ON calendar_alarms (next_check);
CREATE INDEX calendar_alarms_by_entry ON calendar_alarms (entry_id) WHERE entry_id IS NOT NULL;
INSERT INTO calendar_alarms (owner, subscription, uid)
SELECT owner, subscription, uid FROM calendar WHERE subscription = '' AND instr(ical, 'BEGIN:VALARM');
CREATE TRIGGER calendar_alarms_inserted AFTER INSERT ON calendar
WHEN new.subscription = '' AND instr(new.ical, 'BEGIN:VALARM') BEGIN
    INSERT INTO calendar_alarms (owner, subscription, uid) VALUES (new.owner, '', new.uid);
END;
CREATE TRIGGER calendar_alarms_updated AFTER UPDATE OF ical ON calendar
WHEN new.subscription = '' AND new.ical != old.ical AND instr(old.ical || new.ical, 'BEGIN:VALARM') BEGIN
    INSERT INTO calendar_alarms (owner, subscription, uid) VALUES (new.owner, '', new.uid)
    ON CONFLICT DO UPDATE SET next_check = 0;
END;
