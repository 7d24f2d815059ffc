-- berth retry makes a new container from one that has ended. These link the two, and are 0 otherwise.
ALTER TABLE containers ADD COLUMN replaces    BIGINT NOT NULL DEFAULT 0;
ALTER TABLE containers ADD COLUMN replaced_by BIGINT NOT NULL DEFAULT 0;
