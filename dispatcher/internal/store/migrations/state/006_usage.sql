-- What an attempt, a boot or a whole node cost, evenly from began_at to ended_at. Each moves to rollups after a while.
CREATE TABLE charges (
    kind        TEXT             NOT NULL,
    owner       TEXT             NOT NULL,
    group_id    BIGINT           NOT NULL,
    began_at    BIGINT           NOT NULL,
    ended_at    BIGINT           NOT NULL,
    cost        DOUBLE PRECISION NOT NULL,
    cpu_seconds DOUBLE PRECISION NOT NULL
);
CREATE INDEX charges_by_end ON charges (ended_at);

-- The charges of one hour that have one kind, owner and set of labels. They are never purged.
CREATE TABLE rollups (
    hour        BIGINT           NOT NULL,
    digest      TEXT             NOT NULL, -- of kind, owner and labels
    kind        TEXT             NOT NULL,
    owner       TEXT             NOT NULL,
    labels      TEXT             NOT NULL, -- JSON
    began_at    BIGINT           NOT NULL,
    ended_at    BIGINT           NOT NULL,
    cost        DOUBLE PRECISION NOT NULL,
    cpu_seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, digest)
);

CREATE TABLE stalls (
    began_at BIGINT NOT NULL,
    reason   TEXT   NOT NULL,
    message  TEXT   NOT NULL,
    ended_at BIGINT NOT NULL,
    PRIMARY KEY (began_at, reason)
);
