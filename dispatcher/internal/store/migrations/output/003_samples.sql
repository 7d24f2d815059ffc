-- Queue against nodes, and the token buckets, in stretches of several widths.
CREATE TABLE samples (
    width  BIGINT NOT NULL,
    at     BIGINT NOT NULL,
    sample TEXT   NOT NULL, -- JSON
    PRIMARY KEY (width, at)
);
