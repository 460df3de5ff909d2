//! Lists the tasks that match a filter.

use diesel::{
    dsl::sql,
    prelude::*,
    sql_types::{Array, Bool, Text},
};
use drover::{derived, text, v1::TaskState};
use jiff::Timestamp;

use super::{
    Query, Result, Store,
    schema::{task_texts, tasks},
    state_word,
    tasks::TaskRow,
};
use crate::server::model::{StoredTask, TaskId};

define_sql_function!(fn lower(text: Text) -> Text);
define_sql_function!(fn translate(text: Text, from: Text, to: Text) -> Text);

#[derive(Clone, Debug, Default)]
pub struct TaskFilter {
    /// Empty means all projects.
    pub projects: Vec<String>,
    pub states: Vec<TaskState>,
    pub reason: String,
    pub campaign: String,
    pub needs_person: bool,
    /// Words that must all be, in any case, in the task's row of `task_texts`.
    pub words: Vec<String>,
    pub request_id: String,
    /// If present, only the tasks that are queued for one of these pairs of a project and a phase.
    pub queues: Option<Vec<(String, String)>>,
}

/// The order of a list, with the last task of the page before.
#[derive(Clone, Copy)]
pub enum Order {
    Newest(Option<TaskId>),
    /// Lists only tasks that have ended.
    LastEnded(Option<(Timestamp, TaskId)>),
}

impl Order {
    pub fn newest(after: Option<i64>) -> Self {
        Self::Newest(after.map(TaskId))
    }
}

impl Store {
    pub async fn tasks(&self, filter: &TaskFilter, order: Order, limit: i64) -> Result<Vec<StoredTask>> {
        let mut query =
            tasks::table.filter(tasks::race_id.is_null()).select(TaskRow::as_select()).limit(limit).into_boxed();
        query = match order {
            Order::Newest(before) => {
                query.filter(tasks::id.lt(before.map_or(i64::MAX, |id| id.0))).order(tasks::id.desc())
            }
            Order::LastEnded(before) => {
                let (time, id) = before.map_or((Timestamp::MAX, i64::MAX), |(time, id)| (time, id.0));
                let is_earlier = tasks::end_time.le(time).and(tasks::end_time.lt(time).or(tasks::id.lt(id)));
                query.filter(is_earlier).order((tasks::end_time.desc(), tasks::id.desc()))
            }
        };
        if !filter.projects.is_empty() {
            query = query.filter(tasks::project.eq_any(&filter.projects));
        }
        if !filter.states.is_empty() {
            let words: Vec<String> = filter.states.iter().map(|state| state_word(*state)).collect();
            query = query.filter(tasks::state.eq_any(words));
        }
        if !filter.campaign.is_empty() {
            query = query.filter(tasks::campaign.eq(&filter.campaign));
        }
        if filter.needs_person {
            let by_state = tasks::state.eq_any(derived::STOPS_FOR_PERSON.map(state_word));
            // The state lets the query use an index.
            let by_reason = tasks::state.eq("waiting").and(tasks::reason_code.eq_any(derived::WAITS_FOR_PERSON));
            query = query.filter(by_state.or(by_reason));
        }
        if !filter.reason.is_empty() {
            query = query.filter(tasks::reason_code.eq(&filter.reason));
        }
        if !filter.request_id.is_empty() {
            query = query.filter(tasks::request_id.eq(&filter.request_id));
        }
        if let Some(queues) = &filter.queues {
            let names: Vec<String> = queues.iter().map(|(project, phase)| format!("{project} {phase}")).collect();
            // A race cannot start if one of its candidates cannot, and none of them runs.
            let is_stuck = sql::<Bool>(
                "id IN (SELECT coalesce(race_id, id) FROM tasks queued WHERE state = 'queued'
                    AND NOT EXISTS (SELECT FROM tasks WHERE race_id = queued.race_id AND state = 'running')
                    AND project || ' ' || phase = ANY (",
            );
            query = query.filter(is_stuck.bind::<Array<Text>, _>(names).sql("))"));
        }
        if !filter.words.is_empty() {
            let mut found = task_texts::table.select(task_texts::task_id).into_boxed();
            for word in &filter.words {
                let (pattern, small) = (|word: &str| format!("%{}%", text::escape(word, "\\%_")), word.to_lowercase());
                let has_it = task_texts::text.like(lower(pattern(word)));
                found = match capitals(&small) {
                    None => found.filter(has_it),
                    Some((from, to)) => {
                        found.filter(has_it.or(translate(task_texts::text, from, to).like(pattern(&small))))
                    }
                };
            }
            query = query.filter(tasks::id.eq_any(found));
        }
        Ok(query.rows(self.long_call("tasks")).await?.into_iter().map(TaskRow::decode).collect())
    }

    /// Each pair of a project and a phase for which a task is queued.
    pub async fn filled_queues(&self) -> Result<Vec<(String, String)>> {
        let query = tasks::table.filter(tasks::state.eq("queued")).select((tasks::project, tasks::phase)).distinct();
        query.rows(self.long_call("filled_queues")).await
    }
}

/// Returns the word's letters outside ASCII, as capitals and as they are. In a database whose locale is C, Postgres'
/// `lower` has left such capitals alone.
fn capitals(word: &str) -> Option<(String, String)> {
    let letters = word.chars().filter(|letter| !letter.is_ascii());
    let pairs = letters.filter_map(|lower| Some((lower.to_uppercase().next()?, lower)));
    let (upper, lower): (String, String) = pairs.filter(|(upper, lower)| upper != lower && !upper.is_ascii()).unzip();
    (!upper.is_empty()).then_some((upper, lower))
}
