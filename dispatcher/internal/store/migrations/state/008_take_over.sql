-- From a restore that takes over, until the nodes are known to run nothing that the backup lacks.
ALTER TABLE cluster ADD COLUMN taking_over BOOLEAN NOT NULL DEFAULT FALSE;
