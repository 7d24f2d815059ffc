-- At most one row: the TLS key that every dispatcher presents at cluster_url.
CREATE TABLE cluster_key (
    id      KEY_COLUMN,
    tls_key BYTES NOT NULL
);
