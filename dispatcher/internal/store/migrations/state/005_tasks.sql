ALTER TABLE classes ADD COLUMN zones TEXT NOT NULL DEFAULT '';

ALTER TABLE container_groups ADD COLUMN name TEXT NOT NULL DEFAULT ''; -- the request's, to filter by
ALTER TABLE container_groups ADD COLUMN task TEXT NOT NULL DEFAULT ''; -- JSON: the TES task that it was made from
