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
            "SELECT phase, count(*)::int, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds),
                percentile_cont(0.9) WITHIN GROUP (ORDER BY seconds)
             FROM (SELECT ? AS projects) asked, jobs, LATERAL (SELECT date_part('epoch', end_time - start_time) AS seconds) took
             WHERE (projects = '{}' OR project = ANY (projects)) AND end_time >= ? AND outcome = 'succeeded'
             GROUP BY phase ORDER BY avg(number) LIMIT 100",
            projects,
            since,
        );
        let days = query::<(Text, Integer, Integer, Integer, Integer)>(
            "SELECT to_char(end_time AT TIME ZONE 'UTC', 'YYYY-MM-DD'),
                count(*) FILTER (WHERE state = 'complete')::int, count(*) FILTER (WHERE state = 'cancelled')::int,
                count(pr_number)::int, count(pr_number) FILTER (WHERE state = 'complete')::int
             FROM (SELECT ? AS projects) asked, tasks WHERE (projects = '{}' OR project = ANY (projects)) AND end_time >= ?
             GROUP BY 1 ORDER BY 1",
            projects,
            since,
        );
        let blocks = query::<(Text, Integer)>(
            "SELECT details ->> 'code', count(*)::int FROM (SELECT ? AS projects) asked, events JOIN tasks ON tasks.id = task_id
             WHERE (projects = '{}' OR project = ANY (projects)) AND kind = 'task_blocked' AND time >= ?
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
