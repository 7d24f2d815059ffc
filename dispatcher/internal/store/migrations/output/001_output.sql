-- What containers wrote. The pieces of an attempt never overlap.
CREATE TABLE output (
    container_id BIGINT NOT NULL,
    attempt      BIGINT NOT NULL,
    ends_at      BIGINT NOT NULL, -- the offset that follows data
    data         BYTES  NOT NULL,
    PRIMARY KEY (container_id, attempt, ends_at)
);
