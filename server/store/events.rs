//! Reads tasks' histories.

use diesel::prelude::*;
use drover::{convert, v1};
use jiff::Timestamp;

use super::{Query, Result, Store, schema::events};
use crate::server::model::TaskId;

#[derive(Queryable)]
struct EventRow {
    task_id: i64,
    sequence: i32,
    kind: String,
    message: String,
    author: String,
    round: i32,
    phase: String,
    job: i32,
    details: serde_json::Value,
    time: Timestamp,
}

impl Store {
    /// Events are numbered under their task's lock, so paging by `after` never skips an event.
    pub async fn events(&self, task: TaskId, after: i32, limit: i64) -> Result<Vec<v1::Event>> {
        let query = events::table.filter(events::task_id.eq(task.0).and(events::sequence.gt(after)));
        let rows: Vec<EventRow> = query.order(events::sequence).limit(limit).rows(self.call("events")).await?;
        let event = |EventRow { task_id, sequence, kind, message, author, round, phase, job, details, time }| {
            let (task_id, time) = (task_id.to_string(), Some(convert::timestamp(time)));
            let details = serde_json::from_value(details).unwrap_or_default();
            v1::Event { task_id, sequence, kind, message, author, round, phase, job, details, time }
        };
        Ok(rows.into_iter().map(event).collect())
    }
}
