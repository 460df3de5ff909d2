//! A task's one status comment, which is edited in place.

use drover::{
    artefact::Plan,
    convert,
    directive::Verb,
    v1::{PhaseState, TaskState},
};

use super::{
    cost,
    escape::{fenced, inline, prose},
    fit, marker,
    race::race_section,
};
use crate::server::model::{Ci, Code, Pull, Status, Task, Verification, Wait};

/// What the comment shows besides the task's state.
pub struct StatusFacts {
    /// The texts of `plan.md` and `context.json`.
    pub plan: Option<String>,
    pub context: Option<String>,
    /// Markdown that refers to the task's pull request, from where the comment stands.
    pub pull_reference: String,
    pub who_may_steer: String,
}

pub fn status_comment(task: &Task, facts: &StatusFacts) -> String {
    let StatusFacts { pull_reference, who_may_steer, .. } = facts;
    let (plan, context) = (facts.plan.as_deref(), facts.context.as_deref());
    let state = match task.state() {
        TaskState::Queued | TaskState::Running => "working".into(),
        state => convert::word(state.as_str_name()),
    };
    let phases = task.phases.iter().enumerate().map(|(position, phase)| {
        let sign = match task.phase_state(position) {
            PhaseState::Complete => "✅",
            PhaseState::Blocked => "🛑",
            PhaseState::Skipped => "⏭️",
            _ if position == task.current && state == "working" => "⏳",
            _ => "⬜",
        };
        format!("{sign} {}", phase.name)
    });
    let round = if task.round > 1 { format!(", round {}", task.round) } else { String::new() };
    let mut parts = vec![
        format!("{}\n**Drover task {}{round}: {state}**", marker(task, "status"), task.id),
        phases.collect::<Vec<_>>().join(" · "),
    ];
    parts.extend(task.pull.as_ref().map(|pull| format!("Pull request: {pull_reference}. {}", pull_state(task, pull))));
    parts.extend(next_step(task));
    parts.extend(task.work.race.as_ref().map(|_| format!("**Race**\n\n{}", race_section(task).trim_end())));
    let missing: String = task.describe_missing_attachments().iter().map(|it| format!("- {}\n", inline(it))).collect();
    parts.extend(
        (!missing.is_empty()).then(|| format!("**Attachments that the agent lacks**\n\n{}", missing.trim_end())),
    );

    if let Some(plan) = context.and_then(|context| Plan::parse(context).ok()) {
        let steps = plan.steps.iter().map(|step| format!("- {}: {}\n", inline(&step.id), inline(&step.summary)));
        parts.push(format!("**Plan**\n\n{}", steps.take(50).collect::<String>()));
    }
    parts.extend(
        plan.map(|plan| format!("<details><summary>The plan in full</summary>\n\n{}\n\n</details>", fenced(plan))),
    );
    let verbs: Vec<String> = task.allowed_directives().iter().map(|verb| format!("`/drover {verb}`")).collect();
    parts.push(format!("<sub>Cost: {}. To steer, {who_may_steer} can comment {}.</sub>", cost(task), verbs.join(", ")));
    fit(parts.join("\n\n"))
}

fn pull_state(task: &Task, pull: &Pull) -> String {
    let ci = match pull.published.ci {
        _ if task.has_ended() => "",
        Ci::Pending => "Waiting for CI.",
        Ci::Passed => "CI passed.",
        Ci::Failed => "CI failed.",
        Ci::Absent => "No CI appeared.",
    };
    let unverified = task.verification() == Verification::Unverified;
    format!("{ci}{}", if unverified { " It is unverified: no check of the project's applies." } else { "" })
}

fn next_step(task: &Task) -> Option<String> {
    let hint = |verb: Verb| format!("`/drover {verb}{}`", if verb == Verb::Reply { " TEXT" } else { "" });
    let (reply, retry) = (hint(Verb::Reply), hint(Verb::Retry));
    Some(match &task.status {
        Status::Cancelled => format!("Comment {} to begin again.", hint(Verb::Restart)),
        _ if task.paused => format!("Comment {} to go on.", hint(Verb::Resume)),
        Status::Waiting(Wait::Approval) => {
            format!("The plan awaits approval. Comment {} to go on, or {reply} for another plan.", hint(Verb::Approve))
        }
        // The place is left out, since each merge would then edit the comment of every task in the queue.
        _ if task.queue_entry().is_some() => "The pull request is in the merge queue.".into(),
        Status::Waiting(Wait::Merge) => {
            let pull = task.pull.as_ref()?;
            inline(&pull.awaited_ci().or_else(|| pull.why_unmerged())?)
        }
        Status::Waiting(Wait::PullCapacity) => "It starts when the project has fewer open pull requests.".into(),
        Status::Waiting(Wait::Allowance) => {
            "It goes on when the project's running jobs leave room in its budget.".into()
        }
        Status::Waiting(wait @ (Wait::Dependencies | Wait::Overlap)) => {
            format!(
                "{} Comment {} to start without that work.",
                inline(&task.why_waiting(*wait).1),
                hint(Verb::Proceed)
            )
        }
        Status::Blocked(block) if block.code.concerns_others() => format!(
            "{}\n\nComment {retry} once that is fixed, or {} to go on without that work.",
            inline(block.what.lines().next().unwrap_or_default()),
            hint(Verb::Proceed),
        ),
        Status::Blocked(block) if block.code == Code::OpenQuestions => {
            let questions: String =
                task.open_questions.iter().map(|question| format!("- {}\n", inline(question))).collect();
            format!("**Questions**\n\n{questions}\nAnswer with {reply}.")
        }
        Status::Blocked(block) if block.code == Code::ProtectedPath => format!(
            "{}\n\nNothing is pushed. Read `drover diff {}`; then comment {}, or {reply} to have them left alone.",
            inline(block.what.lines().next().unwrap_or_default()),
            task.id,
            hint(Verb::Approve),
        ),
        Status::Blocked(block) if block.code == Code::RaceFailed => format!(
            "{}\n\nComment {retry} to try again, {reply} to guide them, or `/drover pick N` to go on with one alone.",
            fenced(&block.what),
        ),
        Status::Blocked(block) => format!(
            "**Why it is blocked** (`{}`)\n\n{}\n\nComment {retry} to try again, {reply} to guide the agent, or {} to start over.",
            block.code,
            if block.code.shows_output() { fenced(&block.what) } else { prose(&block.what) },
            hint(Verb::Replan),
        ),
        _ => return None,
    })
}
