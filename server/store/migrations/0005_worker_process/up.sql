-- A request to drain concerns one process, and `instance` stays the same when a worker restarts.
ALTER TABLE workers ADD COLUMN process text NOT NULL DEFAULT '';
