-- The image registries that nodes have reached. A host that is listed here is not a typing error.
CREATE TABLE registries (
    host       TEXT   NOT NULL PRIMARY KEY,
    reached_at BIGINT NOT NULL
);
