-- What each attempt reserved and what it used, if its node measured that. A row is purged with its container.
CREATE TABLE measurements (
    container_id BIGINT           NOT NULL,
    attempt      BIGINT           NOT NULL,
    group_id     BIGINT           NOT NULL,
    owner        TEXT             NOT NULL,
    kind_id      BIGINT           NOT NULL,
    ending       TEXT             NOT NULL, -- 'success', 'out_of_memory' or 'other'
    ended_at     BIGINT           NOT NULL,
    held_seconds DOUBLE PRECISION NOT NULL, -- from when it was placed on its node
    run_seconds  DOUBLE PRECISION NOT NULL, -- from when its command started
    cpus         BIGINT           NOT NULL,
    memory       BIGINT           NOT NULL,
    cpu_seconds  DOUBLE PRECISION NOT NULL,
    peak_memory  BIGINT           NOT NULL,
    cost         DOUBLE PRECISION NOT NULL,
    cpus_cost    DOUBLE PRECISION NOT NULL, -- the part of cost that paid for cpus
    memory_cost  DOUBLE PRECISION NOT NULL  -- the part that paid for memory
);
CREATE INDEX measurements_by_container ON measurements (container_id);
