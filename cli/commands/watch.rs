//! `list --watch`: a table that is redrawn on a terminal, and elsewhere a line for each change.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use console::Term;
use drover::v1::{ListTasksRequest, Task, TaskFilter};
use tokio::time::{MissedTickBehavior, interval};

use super::Globals;
use crate::{
    api::{Api, TaskFeed, call},
    output::{self, format},
};

const FRAME: Duration = Duration::from_millis(200);

/// The newest tasks that match a filter, according to the changes applied so far.
struct Board {
    filter: TaskFilter,
    rows: usize,
    tasks: BTreeMap<u64, Task>,
}

impl Board {
    /// The project is not compared, because the feed holds only the filter's project.
    fn matches(&self, task: &Task) -> bool {
        let TaskFilter { states, reason, needs_person, campaign, .. } = &self.filter;
        (states.is_empty() || states.contains(&task.state))
            && (reason.is_empty() || reason == task.reason_code())
            && (campaign.is_empty() || *campaign == task.campaign)
            && (!needs_person || task.needs_person())
    }

    /// Applies a change. Returns whether the task was added, was removed, or now has a different line.
    fn apply(&mut self, task: &Task) -> bool {
        let id = task.id.parse().unwrap_or_default();
        // The feed may repeat itself, and may begin with changes that are older than the list.
        if self.tasks.get(&id).is_some_and(|known| known.last_event > task.last_event) {
            return false;
        }
        if !self.matches(task) {
            return self.tasks.remove(&id).is_some();
        }
        let before = self.tasks.insert(id, task.clone());
        // More tasks are kept than are shown, so that they can move up as others leave.
        if self.tasks.len() > self.rows + drover::limits::PAGE_ROWS {
            self.tasks.pop_first();
        }
        before.is_none_or(|before| line(&before) != line(task))
    }

    fn shown(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.tasks.values().skip(self.tasks.len().saturating_sub(self.rows))
    }
}

pub async fn run(api: &Api, filter: TaskFilter, rows: usize, when_empty: &str, globals: &Globals) -> Result<()> {
    // The feed is opened before the list is read, so that no change is missed between the two.
    let mut feed = TaskFeed::open(api, &filter.project).await?;
    let request = ListTasksRequest { filter: Some(filter.clone()), page_size: rows as i32, ..Default::default() };
    let mut board = Board { filter, rows, tasks: BTreeMap::new() };
    for task in call!(api.tasks.list_tasks(request)).await?.tasks {
        board.apply(&task);
    }
    if globals.json || !Term::stdout().is_term() || std::env::var("TERM").is_ok_and(|term| term == "dumb") {
        board.shown().try_for_each(|task| globals.print(task, &line(task)))?;
        loop {
            let task = feed.next().await?;
            if board.apply(&task) {
                globals.print(&task, &line(&task))?;
            }
        }
    }

    let (mut frames, mut drawn) = (interval(FRAME), String::new());
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // The future is kept across frames, since it tracks how long an outage has lasted.
        let mut change = std::pin::pin!(feed.next());
        let task = loop {
            tokio::select! {
                task = &mut change => break task?,
                _ = frames.tick() => {
                    let frame = frame(&board, when_empty);
                    if frame != drawn {
                        output::raw(&frame)?;
                        drawn = frame;
                    }
                }
            }
        };
        board.apply(&task);
    }
}

fn line(task: &Task) -> String {
    let state = output::task::state(task);
    let cells: [&str; 5] = [&task.id, &task.project, &state, output::task::phase(task), task.reason_code()];
    let cells = cells.map(|cell| if cell.is_empty() { "-" } else { cell });
    format!("{}  {}", cells.join("  "), format::one_line(&task.title))
}

/// Renders a frame that overwrites the screen from the top. It sets no terminal mode, so Ctrl-C leaves nothing to
/// restore.
fn frame(board: &Board, when_empty: &str) -> String {
    let (height, width) = Term::stdout().size();
    let tasks: Vec<Task> = board.shown().rev().take(usize::from(height).saturating_sub(2).max(1)).cloned().collect();
    let text = if tasks.is_empty() { when_empty.into() } else { output::task::table(&tasks).text() };
    let lines = text.lines().map(|line| format!("\x1b[2K{}\n", console::truncate_str(line, width.into(), "")));
    format!("\x1b[H{}\x1b[J", lines.collect::<String>())
}
