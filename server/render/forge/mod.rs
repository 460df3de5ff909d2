//! What drover writes on a forge. Text from an agent or an issue passes through `escape`, and nothing else does.

mod description;
mod escape;
mod pull;
mod race;
mod status;

pub use description::{has_own_part, has_own_title, with_own_part};
pub use drover::references::MARKER;
pub use escape::inline;
pub use pull::{picture_item, pull_body, pull_title, revision_comment, thread_answer};
pub use status::{StatusFacts, status_comment};

use crate::server::model::Task;

/// Stays under GitHub's limit of 65,536, with room for the note that the text was cut.
const LONGEST_TEXT: usize = 65_000;

/// Returns a comment's first line, which distinguishes it from every other comment of any task.
fn marker(task: &Task, purpose: &str) -> String {
    format!("{MARKER}{purpose} task={} since={} -->", task.id, task.create_time.as_millisecond())
}

/// Builds a comment whose marker names the task's latest event, so that it is posted only once.
pub fn comment(task: &Task, purpose: &str, markdown: &str) -> String {
    fit(format!("{}\n{markdown}", marker(task, &format!("{purpose} event={}", task.last_event))))
}

/// `of` refers to the pull request that stays open.
pub fn duplicate_comment(task: &Task, of: &str) -> String {
    format!("{}\nClosed as a duplicate of {of}.", marker(task, "duplicate"))
}

/// Cuts text to the forge's limit. The cut falls between lines, since half a line could leave its escaping open.
fn fit(markdown: String) -> String {
    fit_within(markdown, LONGEST_TEXT)
}

fn fit_within(mut markdown: String, longest: usize) -> String {
    if markdown.len() > longest {
        let end = markdown[..markdown.floor_char_boundary(longest)].rfind('\n').unwrap_or_default();
        markdown.truncate(end);
        markdown += "\n\n… cut to fit the forge. `drover export` gives the whole.";
    }
    markdown
}

fn cost(task: &Task) -> String {
    match (task.spend.cost_usd, task.spend.jobs_without_cost) {
        (None, _) => "unknown".into(),
        (Some(cost), 0) => format!("${cost:.2}"),
        (Some(cost), _) => format!("at least ${cost:.2}"),
    }
}
