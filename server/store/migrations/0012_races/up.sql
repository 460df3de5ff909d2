-- Set on a candidate: the task whose race it is in.
ALTER TABLE tasks ADD COLUMN race_id bigint;
CREATE INDEX tasks_by_race ON tasks (race_id) WHERE race_id IS NOT NULL;

-- The candidates that have changed since their parent last looked. A row is written under its candidate's lock.
CREATE TABLE race_news (
    race_id bigint NOT NULL,
    candidate bigint NOT NULL,
    PRIMARY KEY (race_id, candidate)
);
