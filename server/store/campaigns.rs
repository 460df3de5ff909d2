//! Campaigns. A campaign has no row of its own: it is only a name that its tasks share.

use diesel::sql_types::{Array, BigInt, Double, Integer, Nullable, Text};
use drover::{convert, v1};

use super::{Query, Result, Store, statement::Statement, task_state};

impl Store {
    /// Lists campaigns in name order, starting at `from`. Counts only the tasks of `projects`, or all if it is empty.
    /// Unless `within` is empty, leaves out the campaigns that have no task in that project.
    pub async fn campaigns(
        &self,
        projects: &[String],
        within: &str,
        from: &str,
        limit: i64,
    ) -> Result<Vec<v1::Campaign>> {
        let query = Statement::<(Text, BigInt, Array<Text>, Nullable<Double>, Integer)>::new(
            "SELECT campaign, min(id), array_agg(state), sum(cost_usd), sum(without_cost)::int
             FROM (SELECT ? AS projects, ? AS within) scope, tasks, LATERAL (
                SELECT sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS without_cost FROM jobs
                WHERE task_id = ANY (tasks.id || ARRAY(SELECT id FROM tasks candidate WHERE race_id = tasks.id))
                    AND agent IS NOT NULL AND end_time IS NOT NULL) spend
             WHERE campaign >= ? AND (projects = '{}' OR project = ANY (projects))
             GROUP BY campaign HAVING bool_or(within IN ('', project)) ORDER BY campaign LIMIT ?",
        );
        let query = query.bind::<Array<Text>, _>(projects).bind::<Text, _>(within);
        let query = query.bind::<Text, _>(from).bind::<BigInt, _>(limit);
        let rows = query.rows::<(String, i64, Vec<String>, Option<f64>, i32)>(self.long_call("campaigns")).await?;
        let first_tasks = self.tasks_by_id(&rows.iter().map(|row| row.1).collect::<Vec<_>>()).await?;

        let campaigns = rows.into_iter().map(|(name, first, states, cost_usd, jobs_without_cost)| {
            let first = first_tasks.iter().flatten().find(|task| task.id.0 == first);
            let mut states: Vec<i32> = states.iter().map(|word| task_state(word).into()).collect();
            states.sort_unstable();
            let count = |same: &[i32]| v1::StateCount { state: same[0], count: same.len() as i32 };
            v1::Campaign {
                name,
                title: first.map(|task| task.title.clone()).unwrap_or_default(),
                author: first.map(|task| task.author.clone()).unwrap_or_default(),
                create_time: first.map(|task| convert::timestamp(task.create_time)),
                task_count: states.len() as i32,
                states: states.chunk_by(|one, other| one == other).map(count).collect(),
                cost_usd,
                jobs_without_cost,
                new_task_count: 0,
            }
        });
        Ok(campaigns.collect())
    }
}
