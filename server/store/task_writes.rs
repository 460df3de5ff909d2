//! Writes a batch's tasks. Each column is named once, beside its value, and both statements are built from that list.

use std::sync::Arc;

use diesel::{
    pg::Pg,
    serialize::ToSql,
    sql_types::{Array, BigInt, Bool, HasSqlType, Integer, Nullable, Text, Timestamptz},
};

use super::{
    Result,
    queue::rank,
    state_word,
    statement::{Statement, column},
};
use crate::server::model::{CommitId, Status, Task};

/// Each task comes with its body if it is new.
pub(super) fn statements<'a>(
    tasks: impl Iterator<Item = &'a (Arc<Task>, Option<String>)>,
) -> Result<Vec<Statement<'a, ()>>> {
    let (new, changed): (Vec<_>, Vec<_>) =
        tasks.map(|(task, body)| (&**task, body)).partition(|(_, body)| body.is_some());
    let mut statements = Vec::new();
    if !new.is_empty() {
        let (tasks, bodies): (Vec<&Task>, Vec<_>) = new.into_iter().map(|(task, body)| (task, body.as_deref())).unzip();
        let columns = Columns::changing(tasks)?
            .add::<Text, _>("project", |task| &task.project)
            .add::<Nullable<Text>, _>("request_id", |task| unless_empty(&task.request_id))
            .add::<Nullable<Text>, _>("campaign", |task| unless_empty(&task.campaign))
            .add::<Nullable<BigInt>, _>("race_id", |task| Some(task.candidacy.as_ref()?.parent.0))
            .add_all::<Nullable<Text>, _>("body", bodies);
        let (names, values) = (columns.names.join(", "), columns.values());
        let ids = column(&columns.tasks, |task| task.id.0);
        let texts = column(&columns.tasks, |Task { id, title, project, campaign, author, .. }| {
            format!("#{id} {title} {project} {campaign} {author}")
        });
        let sql = format!(
            "WITH created AS (INSERT INTO tasks ({names}) SELECT * FROM {values})
             INSERT INTO task_texts (task_id, text) SELECT id, lower(text) FROM unnest(?, ?) AS given (id, text)"
        );
        statements.push(columns.statement.bind::<Array<BigInt>, _>(ids).bind::<Array<Text>, _>(texts).with_sql(sql));
    }
    if !changed.is_empty() {
        let columns = Columns::changing(changed.into_iter().map(|(task, _)| task).collect())?;
        let set: String = columns.names[1..].iter().map(|name| format!("{name} = new.{name}, ")).collect();
        let values = columns.values();
        let sql =
            format!("UPDATE tasks SET {set}change_time = clock_timestamp() FROM {values} WHERE tasks.id = new.id");
        statements.push(columns.statement.with_sql(sql));
    }
    Ok(statements)
}

struct Columns<'a> {
    tasks: Vec<&'a Task>,
    names: Vec<&'static str>,
    /// Holds one array of values for each name.
    statement: Statement<'a, ()>,
}

impl<'a> Columns<'a> {
    /// The id, the state as JSON, and the parts of that state that queries need.
    fn changing(tasks: Vec<&'a Task>) -> Result<Self> {
        let json = tasks.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { tasks, names: Vec::new(), statement: Statement::new("") }
            .add::<BigInt, _>("id", |task| task.id.0)
            .add_all::<Text, _>("progress", json)
            .add::<Text, _>("state", |task| state_word(task.state()))
            .add::<Text, _>("reason_code", |task| task.reason().map(|it| it.code.to_string()).unwrap_or_default())
            .add::<Text, _>("phase", Task::queue_name)
            .add::<Timestamptz, _>("rank", rank)
            .add::<Nullable<Timestamptz>, _>("not_before", |task| match task.status {
                Status::Queued { not_before } => Some(not_before),
                _ => None,
            })
            .add::<Text, _>("worker", |task| &task.worker)
            .add::<Integer, _>("jobs", |task| task.jobs)
            .add::<Integer, _>("jobs_at_replan", |task| task.jobs_at_replan)
            .add::<Nullable<Bool>, _>("job_stopping", |task| task.live_job().map(|job| job.stopping))
            .add::<Text, _>("branch", |task| &task.work.branch)
            .add::<Text, _>("base", |task| &task.work.base)
            .add::<Text, _>("delivered_commit", |task| CommitId::or_empty(task.work.delivered_commit.as_ref()))
            .add::<Nullable<BigInt>, _>("checkpoint_upload", |task| Some(task.work.checkpoint.as_ref()?.pack.id))
            .add::<Nullable<BigInt>, _>("conversation_upload", |task| {
                Some(task.work.conversation.as_ref()?.transcript.id)
            })
            .add::<Nullable<Timestamptz>, _>("end_time", |task| task.end_time)
            .add::<Nullable<Integer>, _>("issue_number", |task| Some(task.issue.as_ref()?.key.0))
            .add::<Nullable<Integer>, _>("pr_number", |task| Some(task.pull.as_ref()?.number.0))
            .add::<Nullable<Timestamptz>, _>("merge_queue_time", |task| Some(task.queue_entry()?.join_time))
            .add::<Nullable<Text>, _>("pr_branch", |task| Some(&task.pull.as_ref()?.branch))
            .add::<Nullable<Text>, _>("pr_url", |task| Some(&task.pull.as_ref()?.url)))
    }

    fn add<SqlType: 'static, T: Send + Sync + 'a>(self, name: &'static str, value: impl Fn(&'a Task) -> T) -> Self
    where
        Pg: HasSqlType<Array<SqlType>>,
        Vec<T>: ToSql<Array<SqlType>, Pg>,
    {
        let values = self.tasks.iter().copied().map(value).collect();
        self.add_all(name, values)
    }

    fn add_all<SqlType: 'static, T: Send + Sync + 'a>(mut self, name: &'static str, values: Vec<T>) -> Self
    where
        Pg: HasSqlType<Array<SqlType>>,
        Vec<T>: ToSql<Array<SqlType>, Pg>,
    {
        self.names.push(name);
        Self { statement: self.statement.bind::<Array<SqlType>, _>(values), ..self }
    }

    /// The bound arrays as a table named `new`.
    fn values(&self) -> String {
        let arrays: Vec<_> =
            self.names.iter().map(|name| if *name == "progress" { "?::json[]" } else { "?" }).collect();
        format!("unnest({}) AS new ({})", arrays.join(", "), self.names.join(", "))
    }
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
