ALTER TABLE container_groups ADD COLUMN dependencies TEXT NOT NULL DEFAULT ''; -- JSON, with names resolved to ids
ALTER TABLE container_groups ADD COLUMN event_log    TEXT NOT NULL DEFAULT '';

ALTER TABLE containers ADD COLUMN awaits BIGINT NOT NULL DEFAULT 0; -- the dependency that it has come to

-- A transition whose state differs from the one before is an event.
ALTER TABLE transitions ADD COLUMN was TEXT NOT NULL DEFAULT '';

-- The event logs that are behind: each lacks its events in the transitions from
-- next_id to last_id, and those are of containers from lowest to highest.
CREATE TABLE event_logs (
    owner   TEXT   NOT NULL,
    path    TEXT   NOT NULL,
    next_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    lowest  BIGINT NOT NULL,
    highest BIGINT NOT NULL,
    PRIMARY KEY (owner, path)
);

CREATE TABLE recent_use (
    owner TEXT PRIMARY KEY,
    mean  DOUBLE PRECISION NOT NULL,
    at    BIGINT NOT NULL
);

CREATE INDEX labels_by_group ON labels (group_id);
CREATE INDEX receipts_by_group ON receipts (first_group);
