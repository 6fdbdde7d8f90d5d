-- Derived from `calendar`, so that a query parses no iCalendar text. The foreign key and the triggers keep it
-- correct under any statement on `calendar`. See gateway/features/calendar/pattern.py.
CREATE TABLE calendar_index (
    owner TEXT NOT NULL,
    subscription TEXT NOT NULL,
    uid TEXT NOT NULL,
    number INTEGER NOT NULL,  -- a series has one row for its rule, and one for each moved occurrence
    first REAL NOT NULL,
    last REAL NOT NULL,
    pattern TEXT,  -- NULL: not compiled yet. Empty: only the iCalendar library can expand it.
    PRIMARY KEY (owner, last, subscription, uid, number),
    FOREIGN KEY (owner, subscription, uid) REFERENCES calendar ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;
CREATE INDEX calendar_index_by_series ON calendar_index (owner, subscription, uid);
CREATE INDEX calendar_index_pending ON calendar_index (owner) WHERE pattern IS NULL;
INSERT INTO calendar_index SELECT owner, subscription, uid, 0, first, last, NULL FROM calendar;
CREATE TRIGGER calendar_inserted AFTER INSERT ON calendar BEGIN
    INSERT INTO calendar_index VALUES (new.owner, new.subscription, new.uid, 0, new.first, new.last, NULL);
END;
CREATE TRIGGER calendar_updated AFTER UPDATE OF first, last, ical ON calendar BEGIN
    DELETE FROM calendar_index WHERE (owner, subscription, uid) = (new.owner, new.subscription, new.uid);
    INSERT INTO calendar_index VALUES (new.owner, new.subscription, new.uid, 0, new.first, new.last, NULL);
END;
