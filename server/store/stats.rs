//! Sums over many tasks, for plots.

use diesel::sql_types::{Array, Double, Integer, Text, Timestamptz};
use drover::v1;
use jiff::Timestamp;

use super::{Query, Result, Store, statement::Statement};

impl Store {
    /// An empty `projects` means all projects.
    pub async fn stats(&self, projects: &[String], since: Timestamp) -> Result<v1::Stats> {
        fn query<'a, Row>(sql: &'static str, projects: &'a [String], since: Timestamp) -> Statement<'a, Row> {
            Statement::new(sql).bind::<Array<Text>, _>(projects).bind::<Timestamptz, _>(since)
        }
        let call = self.long_call("stats");
        let phases = query::<(Text, Integer, Double, Double)>(
            // A pass through a phase is the jobs that have the same number of successes before them. It counts
            // if it ended with a success in the period.
            "WITH succeeded AS (
                SELECT task_id, number FROM (SELECT ? AS projects) asked, jobs
                WHERE (projects = '{}' OR project = ANY (projects)) AND end_time >= ? AND outcome = 'succeeded'),
             ended AS (
                SELECT task_id, round, phase, number, date_part('epoch', end_time - start_time) AS seconds,
                    count(*) FILTER (WHERE outcome = 'succeeded') OVER (PARTITION BY task_id ORDER BY number
                        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pass
                FROM jobs WHERE task_id IN (SELECT task_id FROM succeeded) AND end_time IS NOT NULL),
             passes AS (
                SELECT phase, count(*) AS jobs, min(number) AS first, sum(seconds) AS seconds
                FROM ended LEFT JOIN succeeded USING (task_id, number)
                GROUP BY task_id, round, phase, pass HAVING count(succeeded.number) > 0)
             SELECT phase, sum(jobs)::int, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds),
                percentile_cont(0.9) WITHIN GROUP (ORDER BY seconds)
             FROM passes GROUP BY phase ORDER BY avg(first) LIMIT 100",
            projects,
            since,
        );
        let days = query::<(Text, Integer, Integer, Integer, Integer)>(
            // A pull request ends with its task or its round, whichever comes first.
            "SELECT to_char(ends.time AT TIME ZONE 'UTC', 'YYYY-MM-DD'),
                count(*) FILTER (WHERE ends.kind = 'task_completed')::int,
                count(*) FILTER (WHERE ends.kind = 'task_cancelled')::int,
                count(*) FILTER (WHERE earlier.kind = 'pull_opened')::int,
                count(*) FILTER (WHERE earlier.kind = 'pull_opened' AND ends.kind = 'task_completed')::int
             FROM (SELECT ? AS projects) asked, events ends JOIN tasks ON tasks.id = ends.task_id LEFT JOIN LATERAL (
                SELECT kind FROM events WHERE task_id = ends.task_id AND sequence < ends.sequence
                    AND kind IN ('pull_opened', 'task_completed', 'task_cancelled', 'round_started')
                ORDER BY sequence DESC LIMIT 1) earlier ON true
             WHERE (projects = '{}' OR project = ANY (projects)) AND ends.time >= ? AND race_id IS NULL
                AND ends.kind IN ('task_completed', 'task_cancelled', 'round_started')
                AND (ends.kind <> 'round_started' OR earlier.kind = 'pull_opened')
             GROUP BY 1 ORDER BY 1",
            projects,
            since,
        );
        let blocks = query::<(Text, Integer)>(
            "SELECT details ->> 'code', count(*)::int FROM (SELECT ? AS projects) asked, events JOIN tasks ON tasks.id = task_id
             WHERE (projects = '{}' OR project = ANY (projects)) AND kind = 'task_blocked' AND time >= ?
                AND race_id IS NULL
             GROUP BY 1 ORDER BY 2 DESC",
            projects,
            since,
        );
        let phase = |(phase, job_count, median_seconds, p90_seconds)| v1::PhaseTime {
            phase,
            job_count,
            median_seconds,
            p90_seconds,
        };
        let day = |(day, completed, cancelled, pulls, merged)| v1::DayEnds { day, completed, cancelled, pulls, merged };
        Ok(v1::Stats {
            phases: phases.rows(call).await?.into_iter().map(phase).collect(),
            days: days.rows(call).await?.into_iter().map(day).collect(),
            blocks: blocks.rows(call).await?.into_iter().map(|(code, count)| v1::BlockCount { code, count }).collect(),
        })
    }
}
