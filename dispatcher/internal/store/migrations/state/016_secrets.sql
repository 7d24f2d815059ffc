-- The owners' secrets. The key that encrypts them is never in the database.
CREATE TABLE secrets (
    owner      TEXT   NOT NULL,
    name       TEXT   NOT NULL,
    ciphertext BYTES  NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (owner, name)
);

-- At most one row: a hash that identifies that key. It means nothing while there are no secrets.
CREATE TABLE secrets_key (
    id          KEY_COLUMN,
    fingerprint TEXT NOT NULL
);
