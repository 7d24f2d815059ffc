-- Times are nanoseconds since 1970, CPUs are thousandths, and 0 stands for
-- "none" in times and ids. KEY_COLUMN and BYTES are replaced for each database.

-- One row. Every commit updates it, and so checks its term.
CREATE TABLE cluster (
    identity        TEXT   NOT NULL, -- tags this database's instances
    term            BIGINT NOT NULL DEFAULT 0,
    commits         BIGINT NOT NULL DEFAULT 0,
    last_step       BIGINT NOT NULL DEFAULT 0,
    last_container  BIGINT NOT NULL DEFAULT 0,
    last_group      BIGINT NOT NULL DEFAULT 0,
    last_class      BIGINT NOT NULL DEFAULT 0,
    last_node       BIGINT NOT NULL DEFAULT 0,
    last_launch     BIGINT NOT NULL DEFAULT 0,
    last_transition BIGINT NOT NULL DEFAULT 0,
    last_decision   BIGINT NOT NULL DEFAULT 0
);

-- The time before each term in which no dispatcher is known to have run.
CREATE TABLE outages (
    term     KEY_COLUMN,
    began_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL
);

CREATE TABLE classes (
    id       KEY_COLUMN,
    owner    TEXT    NOT NULL,
    priority BIGINT  NOT NULL,
    cpus     BIGINT  NOT NULL,
    memory   BIGINT  NOT NULL,
    disk     BIGINT  NOT NULL,
    gpus     BIGINT  NOT NULL,
    arch     TEXT    NOT NULL,
    spot     BOOLEAN NOT NULL
);

-- One request. Its containers have the ids from first_id to last_id.
CREATE TABLE container_groups (
    id           KEY_COLUMN,
    first_id     BIGINT NOT NULL,
    last_id      BIGINT NOT NULL,
    owner        TEXT   NOT NULL,
    max_attempts BIGINT NOT NULL,
    submitted_at BIGINT NOT NULL,
    request      TEXT   NOT NULL -- JSON, with the defaults filled in
);
CREATE INDEX groups_by_owner ON container_groups (owner, id);

CREATE TABLE labels (
    name     TEXT   NOT NULL,
    value    TEXT   NOT NULL,
    group_id BIGINT NOT NULL,
    PRIMARY KEY (name, value, group_id)
);

CREATE TABLE receipts (
    owner           TEXT   NOT NULL,
    idempotency_key TEXT   NOT NULL,
    digest          TEXT   NOT NULL,
    first_group     BIGINT NOT NULL,
    last_group      BIGINT NOT NULL,
    PRIMARY KEY (owner, idempotency_key)
);

-- A container that is queued or locked, with no reason of its own, stands in
-- line in its class: its reason is in waits.
CREATE TABLE containers (
    id              KEY_COLUMN,
    group_id        BIGINT  NOT NULL,
    class_id        BIGINT  NOT NULL,
    state           TEXT    NOT NULL,
    reason          TEXT    NOT NULL,
    message         TEXT    NOT NULL,
    node_id         BIGINT  NOT NULL DEFAULT 0,
    attempts        BIGINT  NOT NULL DEFAULT 0,
    faults          BIGINT  NOT NULL DEFAULT 0,
    cancelling      BOOLEAN NOT NULL DEFAULT FALSE,
    started_at      BIGINT  NOT NULL DEFAULT 0,
    ended_at        BIGINT  NOT NULL DEFAULT 0,
    exit_code       BIGINT,
    outcome         TEXT    NOT NULL DEFAULT '',
    outcome_message TEXT    NOT NULL DEFAULT ''
);
CREATE INDEX containers_by_state ON containers (state, id);

-- Every status that a container has had, in order of id. A row covers
-- consecutive containers, and never crosses a multiple of 1,024, so the rows of
-- one container are found in a short stretch of the index.
CREATE TABLE transitions (
    id       KEY_COLUMN,
    at       BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    last_id  BIGINT NOT NULL,
    class_id BIGINT NOT NULL,
    state    TEXT   NOT NULL,
    reason   TEXT   NOT NULL,
    message  TEXT   NOT NULL, -- of the reason, or of the outcome
    node_id  BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    note     TEXT   NOT NULL
);
CREATE INDEX transitions_by_container ON transitions (first_id, last_id);

-- Why those in line waited. The rows of one class and time hold until the
-- class's next time, each for the containers from from_id up to the next row's.
CREATE TABLE waits (
    class_id BIGINT NOT NULL,
    at       BIGINT NOT NULL,
    from_id  BIGINT NOT NULL,
    reason   TEXT   NOT NULL,
    message  TEXT   NOT NULL,
    PRIMARY KEY (class_id, at, from_id)
);

CREATE TABLE decisions (
    id       KEY_COLUMN,
    at       BIGINT NOT NULL,
    action   TEXT   NOT NULL,
    reason   TEXT   NOT NULL,
    message  TEXT   NOT NULL,
    node_id  BIGINT NOT NULL,
    type     TEXT   NOT NULL,
    count    BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    last_id  BIGINT NOT NULL
);
CREATE INDEX decisions_by_time ON decisions (at);

CREATE TABLE launches (
    id         KEY_COLUMN,
    created_at BIGINT NOT NULL,
    secret     TEXT   NOT NULL,
    request    TEXT   NOT NULL -- JSON, exactly as it is sent
);

CREATE TABLE nodes (
    id          KEY_COLUMN,
    launch_id   BIGINT  NOT NULL,
    instance_id TEXT    NOT NULL,
    offering    TEXT    NOT NULL, -- JSON
    state       TEXT    NOT NULL,
    held        BOOLEAN NOT NULL,
    size        TEXT    NOT NULL, -- JSON
    key_hash    TEXT    NOT NULL,
    cause       TEXT    NOT NULL,
    message     TEXT    NOT NULL,
    created_at  BIGINT  NOT NULL,
    joined_at   BIGINT  NOT NULL,
    since       BIGINT  NOT NULL
);
CREATE INDEX live_nodes ON nodes (id) WHERE state <> 'terminated';

CREATE TABLE type_sizes (
    type     TEXT PRIMARY KEY,
    nominal  TEXT NOT NULL, -- JSON
    reported TEXT NOT NULL  -- JSON
);

CREATE TABLE tokens (
    id         TEXT   PRIMARY KEY,
    hash       TEXT   NOT NULL UNIQUE,
    owner      TEXT   NOT NULL,
    role       TEXT   NOT NULL,
    created_at BIGINT NOT NULL
);
