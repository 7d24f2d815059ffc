-- What the executors of a container's last finished attempt did, and what it stored.
CREATE TABLE records (
    container_id KEY_COLUMN,
    attempt      BIGINT NOT NULL,
    record       TEXT   NOT NULL -- JSON
);
