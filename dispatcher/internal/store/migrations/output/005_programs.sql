-- The builds of berth that booting nodes download, on PostgreSQL. Backups leave them out.
CREATE TABLE programs (
    sha256  TEXT   NOT NULL, -- of the whole program
    chunk   BIGINT NOT NULL, -- from 0
    chunks  BIGINT NOT NULL, -- how many the whole program has
    used_at BIGINT NOT NULL, -- when a dispatcher last gave it to new nodes
    data    BYTES  NOT NULL,
    PRIMARY KEY (sha256, chunk)
);
