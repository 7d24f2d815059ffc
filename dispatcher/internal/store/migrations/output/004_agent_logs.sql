-- The last lines of each agent's own log.
CREATE TABLE agent_logs (
    node_id KEY_COLUMN,
    at      BIGINT NOT NULL, -- when they were last replaced
    log     TEXT   NOT NULL
);
