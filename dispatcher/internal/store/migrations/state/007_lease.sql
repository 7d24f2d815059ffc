-- One row, on PostgreSQL: who leads, and until when by the database's clock.
CREATE TABLE lease (
    holder     TEXT   NOT NULL,
    secret     TEXT   NOT NULL, -- with which the others pass requests to it
    expires_at BIGINT NOT NULL
);
INSERT INTO lease VALUES ('', '', 0);

-- The dispatchers that have used this database, on PostgreSQL.
CREATE TABLE dispatchers (
    id      TEXT   PRIMARY KEY,
    peer    TEXT   NOT NULL, -- JSON
    seen_at BIGINT NOT NULL
);
