-- The hosts that the project's base has used on any worker. They are only shown: each worker keeps its own list.
ALTER TABLE projects ADD COLUMN learned_hosts text[] NOT NULL DEFAULT '{}';
