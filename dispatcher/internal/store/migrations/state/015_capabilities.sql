-- Each column is a list of names, separated by commas.
ALTER TABLE classes ADD COLUMN capabilities TEXT NOT NULL DEFAULT '';
ALTER TABLE classes ADD COLUMN mounts       TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes   ADD COLUMN capabilities TEXT NOT NULL DEFAULT '';
