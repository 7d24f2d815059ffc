ALTER TABLE containers ADD COLUMN interruptions BIGINT NOT NULL DEFAULT 0; -- attempts lost to a spot node's end

-- A container has cost so much, and while it is on a node, cost_per_hour more since placed_at.
ALTER TABLE containers ADD COLUMN cost          DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE containers ADD COLUMN cost_per_hour DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE containers ADD COLUMN placed_at     BIGINT           NOT NULL DEFAULT 0;
