ALTER TABLE nodes ADD COLUMN agent_version TEXT NOT NULL DEFAULT '';

-- What nodes printed to their consoles, if they were slow to boot or failed to.
CREATE TABLE consoles (
    node_id KEY_COLUMN,
    output  TEXT NOT NULL,
    problem TEXT NOT NULL -- why there is no output
);
