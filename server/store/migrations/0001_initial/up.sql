CREATE TABLE projects (
    name text PRIMARY KEY,
    repo text NOT NULL,
    settings text NOT NULL,
    paused boolean NOT NULL DEFAULT false,
    -- Rises with every change, so that replicas know when to parse the settings again.
    version bigint NOT NULL DEFAULT 1,
    create_time timestamptz NOT NULL DEFAULT now(),
    update_time timestamptz NOT NULL DEFAULT now()
);

-- `progress` is the pipeline's state. The later columns repeat the parts that queries need, but those of the pull
-- request stand nowhere else.
CREATE TABLE tasks (
    id bigint PRIMARY KEY,
    project text NOT NULL REFERENCES projects,
    request_id text,
    body text NOT NULL,
    progress json NOT NULL,
    state text NOT NULL
        CHECK (state IN ('queued', 'running', 'waiting', 'blocked', 'paused', 'complete', 'cancelled')),
    reason_code text NOT NULL,
    phase text NOT NULL,
    -- The queue's order: when the round began, moved by the priority.
    rank timestamptz NOT NULL,
    not_before timestamptz,
    worker text NOT NULL,
    jobs integer NOT NULL,
    jobs_at_replan integer NOT NULL,
    -- Null unless a job is live. That job's number is `jobs`.
    job_stopping boolean,
    branch text NOT NULL,
    checkpoint_upload bigint,
    end_time timestamptz,
    pr_number integer,
    pr_branch text,
    pr_url text,
    issue_number integer,
    base text NOT NULL,
    delivered_commit text NOT NULL,
    conversation_upload bigint,
    campaign text,
    change_time timestamptz NOT NULL DEFAULT clock_timestamp(),
    CHECK ((end_time IS NOT NULL) = (state IN ('complete', 'cancelled')))
);
CREATE SEQUENCE task_ids OWNED BY tasks.id;
CREATE UNIQUE INDEX tasks_by_request ON tasks (project, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX tasks_queue ON tasks (project, phase, rank) WHERE state = 'queued';
CREATE INDEX tasks_by_change ON tasks (change_time);
CREATE INDEX tasks_by_project ON tasks (project, id);
CREATE INDEX tasks_by_state ON tasks (state, id);
CREATE UNIQUE INDEX tasks_one_live_per_issue ON tasks (project, issue_number)
    WHERE issue_number IS NOT NULL AND end_time IS NULL;
CREATE INDEX tasks_by_issue ON tasks (project, issue_number) WHERE issue_number IS NOT NULL;
CREATE INDEX tasks_by_pull ON tasks (project, pr_number) WHERE pr_number IS NOT NULL;
CREATE INDEX tasks_by_campaign ON tasks (campaign, id) WHERE campaign IS NOT NULL;
CREATE INDEX tasks_under_way ON tasks (project) WHERE end_time IS NULL AND branch <> '';

-- The tables below are written under their task's row lock. They have no foreign keys, which would cost a
-- lookup for every row of the busiest writes.

CREATE TABLE jobs (
    task_id bigint NOT NULL,
    number integer NOT NULL,
    key bigint NOT NULL,
    project text NOT NULL,
    round integer NOT NULL,
    phase text NOT NULL,
    worker text NOT NULL,
    agent text,
    prompt text,
    start_time timestamptz NOT NULL,
    -- In no index, so that a heartbeat can update the row in place.
    renew_time timestamptz NOT NULL DEFAULT now(),
    log_bytes bigint NOT NULL DEFAULT 0,
    end_time timestamptz,
    outcome text,
    message text NOT NULL DEFAULT '',
    log_footer text NOT NULL DEFAULT '',
    cost_usd double precision,
    input_tokens bigint,
    output_tokens bigint,
    PRIMARY KEY (task_id, number),
    CHECK ((end_time IS NULL) = (outcome IS NULL))
) WITH (fillfactor = 80);
CREATE UNIQUE INDEX jobs_one_live_per_task ON jobs (task_id) WHERE end_time IS NULL;
CREATE INDEX jobs_spend ON jobs (project, end_time) WHERE agent IS NOT NULL AND end_time IS NOT NULL;

-- What all ended jobs add up to, so that metrics need not read them. A job only appends a row, and so waits for no
-- other; rows of a kind are folded into one later. The sums are exact, because a counter must never fall.
CREATE TABLE job_totals (
    project text NOT NULL,
    phase text NOT NULL,
    outcome text NOT NULL,
    -- Each of the jobs took at most 2 to the power of this many seconds.
    bucket integer NOT NULL,
    jobs bigint NOT NULL,
    seconds numeric NOT NULL,
    cost_usd numeric NOT NULL,
    input_tokens numeric NOT NULL,
    output_tokens numeric NOT NULL
);

CREATE TABLE events (
    task_id bigint NOT NULL,
    sequence integer NOT NULL,
    kind text NOT NULL,
    message text NOT NULL,
    author text NOT NULL,
    round integer NOT NULL,
    phase text NOT NULL,
    job integer NOT NULL,
    details json NOT NULL,
    time timestamptz NOT NULL,
    PRIMARY KEY (task_id, sequence)
);

CREATE INDEX events_blocks ON events (time) WHERE kind = 'task_blocked';

CREATE TABLE artefacts (
    task_id bigint NOT NULL,
    name text NOT NULL,
    content text NOT NULL,
    PRIMARY KEY (task_id, name)
);

-- What each task waits for: another task, or an issue of its project that has none yet.
CREATE TABLE waits (
    task_id bigint NOT NULL,
    on_task bigint,
    on_issue integer,
    CHECK ((on_task IS NULL) <> (on_issue IS NULL))
);
CREATE INDEX waits_by_task ON waits (task_id);

-- The files and folders in the plans of the tasks that have begun to implement. Those of a task that is complete
-- stay a while if no forge has merged its work.
CREATE TABLE held_files (
    task_id bigint NOT NULL,
    project text NOT NULL,
    -- Each part follows a slash. In this order all that lies in a folder is one range.
    path text COLLATE "C" NOT NULL
);
CREATE INDEX held_files_by_task ON held_files (task_id);
CREATE INDEX held_files_by_path ON held_files (project, path);

-- The first answer to each directive: a drover.v1.Task, or a refusal.
CREATE TABLE requests (
    task_id bigint NOT NULL,
    request_id text NOT NULL,
    directive text NOT NULL,
    answer bytea,
    refusal json,
    PRIMARY KEY (task_id, request_id),
    CHECK ((answer IS NULL) <> (refusal IS NULL))
);

CREATE TABLE log_chunks (
    task_id bigint NOT NULL,
    job integer NOT NULL,
    -- The offset just past the chunk, so that one index scan finds the chunk that holds a given offset.
    end_offset bigint NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (task_id, job, end_offset)
);

-- The parts of git packs and of agents' transcripts. An upload counts once its task names it.
CREATE TABLE upload_parts (
    task_id bigint NOT NULL,
    upload bigint NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (task_id, upload, part)
);
-- Packs are compressed already.
ALTER TABLE upload_parts ALTER data SET STORAGE EXTERNAL;

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project text NOT NULL,
    task_id bigint NOT NULL,
    round integer NOT NULL,
    kind text NOT NULL,
    -- No call waits for one in another lane.
    lane text NOT NULL GENERATED ALWAYS AS (
        CASE WHEN kind IN ('look', 'poll') THEN 'read' WHEN kind = 'notify' THEN 'notify' ELSE 'write' END) STORED,
    payload jsonb NOT NULL,
    -- Null for a call that keeps its place in its task's order.
    key text UNIQUE,
    -- Rises each time a call with a key is asked for again.
    version bigint NOT NULL DEFAULT 1,
    tries integer NOT NULL DEFAULT 0,
    due_time timestamptz NOT NULL,
    held_until timestamptz NOT NULL DEFAULT '-infinity',
    create_time timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX outbox_due ON outbox (project, lane, due_time);
CREATE INDEX outbox_order ON outbox (task_id, id) WHERE key IS NULL;

-- The ids of the newest comment and labelling that were acted on.
CREATE TABLE forge_threads (
    project text NOT NULL REFERENCES projects,
    number integer NOT NULL,
    comment_id bigint NOT NULL,
    labelling_id bigint NOT NULL,
    PRIMARY KEY (project, number)
);

-- Where the next poll begins.
CREATE TABLE forge_cursors (
    project text PRIMARY KEY REFERENCES projects,
    since timestamptz NOT NULL,
    move_time timestamptz NOT NULL
);

CREATE TABLE schedules (
    name text PRIMARY KEY,
    project text NOT NULL REFERENCES projects,
    -- A drover.v1.Schedule, less the two columns below.
    definition bytea NOT NULL,
    next_time timestamptz,
    last_task_id bigint
);
CREATE INDEX schedules_due ON schedules (next_time);

CREATE TABLE tokens (
    name text PRIMARY KEY,
    role text NOT NULL CHECK (role IN ('admin', 'operator', 'viewer', 'worker')),
    -- Empty means all.
    projects text[] NOT NULL,
    sha256 bytea NOT NULL UNIQUE,
    create_time timestamptz NOT NULL DEFAULT now(),
    expire_time timestamptz,
    revoke_time timestamptz
);

-- The dashboard's cookies, and the codes that are exchanged for one.
CREATE TABLE logins (
    sha256 bytea PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('cookie', 'code')),
    token text NOT NULL REFERENCES tokens,
    expire_time timestamptz NOT NULL
);

CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token text NOT NULL,
    method text NOT NULL,
    subject text NOT NULL,
    outcome text NOT NULL,
    address text NOT NULL,
    time timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE workers (
    name text PRIMARY KEY,
    instance text NOT NULL,
    -- Names the open stream. Null when there is none.
    session bigint,
    -- A drover.v1.Worker, as the worker last described itself.
    description bytea NOT NULL,
    -- A drover.v1.Drain that the worker has yet to obey.
    drain bytea,
    seen_time timestamptz NOT NULL DEFAULT now()
);
