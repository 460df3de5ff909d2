-- The keys of the jobs that the worker's last heartbeat named. A heartbeat renews them all by writing this one row.
ALTER TABLE workers ADD COLUMN job_keys bigint[] NOT NULL DEFAULT '{}', SET (fillfactor = 70);

-- The live jobs. Each was last renewed by its worker's heartbeat, if that named it, or else in its own row.
CREATE VIEW leases AS
    SELECT task_id, number, greatest(renew_time, CASE WHEN key = ANY (job_keys) THEN seen_time END) AS renew_time
    FROM jobs LEFT JOIN workers ON workers.name = jobs.worker WHERE end_time IS NULL;

-- Without this index, each worker that connects would read every live job.
CREATE INDEX jobs_live_by_worker ON jobs (worker) WHERE end_time IS NULL;
