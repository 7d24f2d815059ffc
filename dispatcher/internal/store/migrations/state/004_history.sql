-- Queue against nodes, each time that it changed. A turn is a change in why work waits.
CREATE TABLE summaries (
    at      KEY_COLUMN,
    turn    BOOLEAN NOT NULL,
    summary TEXT    NOT NULL -- JSON
);
CREATE INDEX turns ON summaries (at) WHERE turn;

-- What each instance type could hold, each time that it changed.
CREATE TABLE menus (
    at    KEY_COLUMN,
    types TEXT NOT NULL -- JSON
);

ALTER TABLE decisions ADD COLUMN class_id BIGINT NOT NULL DEFAULT 0;
CREATE INDEX launch_decisions ON decisions (at) WHERE action IN ('launch', 'launched', 'launch_failed');
