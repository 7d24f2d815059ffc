-- A group's model.RetryPolicy as JSON, or '' if its request has no retry field.
ALTER TABLE container_groups ADD COLUMN retry_policy TEXT NOT NULL DEFAULT '';
-- How many times that policy has run the container again.
ALTER TABLE containers ADD COLUMN retries BIGINT NOT NULL DEFAULT 0;
