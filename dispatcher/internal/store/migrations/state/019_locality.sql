-- Each column is a list of images or inputs with their sizes, as package locality encodes it.
ALTER TABLE classes          ADD COLUMN shared_inputs TEXT NOT NULL DEFAULT ''; -- counted once on a node, and not part of disk
ALTER TABLE container_groups ADD COLUMN fetches       TEXT NOT NULL DEFAULT ''; -- a node that has these is preferred
