//! Campaigns. One is no more than the name that its tasks share.

use diesel::sql_types::{Array, BigInt, Double, Nullable, Text};
use diesel_async::RunQueryDsl;
use drover::{convert, v1};

use super::{Result, Store, statement::Statement, task_state};

impl Store {
    /// By name, from `from` on, counting only the tasks of `projects`. No `projects` means all.
    pub async fn campaigns(&self, projects: &[String], from: &str, limit: i64) -> Result<Vec<v1::Campaign>> {
        let query = Statement::<(Text, BigInt, Array<Text>, Nullable<Double>)>::new(
            "SELECT campaign, min(id), array_agg(state), sum((SELECT sum(cost_usd) FROM jobs WHERE task_id = tasks.id))
             FROM (SELECT ? AS projects) scope, tasks
             WHERE campaign >= ? AND (projects = '{}' OR project = ANY (projects))
             GROUP BY campaign ORDER BY campaign LIMIT ?",
        );
        let query = query.bind::<Array<Text>, _>(projects).bind::<Text, _>(from).bind::<BigInt, _>(limit);
        let rows: Vec<(String, i64, Vec<String>, Option<f64>)> = query.load(&mut self.connection().await?).await?;
        let first_tasks = self.tasks_by_id(&rows.iter().map(|row| row.1).collect::<Vec<_>>()).await?;

        let campaigns = rows.into_iter().filter_map(|(name, first, states, cost_usd)| {
            let first = first_tasks.iter().find(|task| task.id.0 == first)?;
            let mut states: Vec<i32> = states.iter().map(|word| task_state(word).into()).collect();
            states.sort_unstable();
            let count = |same: &[i32]| v1::StateCount { state: same[0], count: same.len() as i32 };
            Some(v1::Campaign {
                name,
                title: first.title.clone(),
                author: first.author.clone(),
                create_time: Some(convert::timestamp(first.create_time)),
                task_count: states.len() as i32,
                states: states.chunk_by(|one, other| one == other).map(count).collect(),
                cost_usd,
            })
        });
        Ok(campaigns.collect())
    }
}
