ALTER TABLE classes ADD COLUMN spot_only      BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE classes ADD COLUMN instance_types TEXT    NOT NULL DEFAULT ''; -- patterns, joined with commas

ALTER TABLE container_groups ADD COLUMN kind_id BIGINT NOT NULL DEFAULT 0; -- 0 if the kind is not known

-- What has been learned about each kind of work. The id is a hash of the owner and the kind.
CREATE TABLE kinds (
    id      KEY_COLUMN,
    history TEXT NOT NULL -- JSON
);

-- How long the latest nodes took to boot. There is at most one row.
CREATE TABLE boot_times (
    id      KEY_COLUMN,
    samples TEXT NOT NULL -- JSON: nanoseconds, oldest first
);
