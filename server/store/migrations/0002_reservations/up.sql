-- The most that a job may spend. While the job is live, the project's caps hold that much back for it.
ALTER TABLE jobs ADD COLUMN allowance_usd double precision;
