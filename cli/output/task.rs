//! Formats tasks as text. Every view of a task says whether it is unverified.

use drover::{
    artefact::{self, CheckRun, Checks},
    convert::word,
    text,
    v1::{Change, Ci, Event, PhaseState, Task, Verification},
};

use super::{Table, format, race};

pub fn state(task: &Task) -> String {
    let state = word(task.state().as_str_name());
    if task.verification() == Verification::Unverified { format!("{state} (unverified)") } else { state }
}

/// The task's current phase, or "" once the task has ended.
pub fn phase(task: &Task) -> &str {
    if task.state().has_ended() { "" } else { &task.current_phase }
}

/// The task's state, phase and reason, in one sentence.
pub fn status(task: &Task) -> String {
    let place = if phase(task).is_empty() { String::new() } else { format!(" at {}", phase(task)) };
    let reason = task.reason.as_ref().map(|reason| format!(": {}", reason.message)).unwrap_or_default();
    format!("Task {} is {}{place}{reason}", task.id, state(task))
}

/// The status of the forge's CI, or "" if the task has no pull request.
pub fn ci(task: &Task) -> String {
    if task.ci() == Ci::Unspecified { String::new() } else { word(task.ci().as_str_name()) }
}

/// The forge's columns appear only when a task has something for them.
pub fn table(tasks: &[Task]) -> Table {
    if tasks.iter().all(|task| task.issue_number == 0 && task.pr_number == 0) {
        let header = ["ID", "PROJECT", "STATE", "PHASE", "REASON", "AGE", "COST", "TITLE"];
        return Table::new(header, tasks.iter().map(row));
    }
    let number = |number| if number == 0 { String::new() } else { format!("#{number}") };
    let rows = tasks.iter().map(|task| {
        let [id, project, state, phase, reason, age, cost, title] = row(task);
        let (issue, pull, ci) = (task.issue_key.clone(), number(task.pr_number), ci(task));
        [id, project, state, phase, reason, issue, pull, ci, age, cost, title]
    });
    let header = ["ID", "PROJECT", "STATE", "PHASE", "REASON", "ISSUE", "PULL", "CI", "AGE", "COST", "TITLE"];
    Table::new(header, rows)
}

fn row(task: &Task) -> [String; 8] {
    let at_least = if task.cost_usd.is_some() && task.jobs_without_cost > 0 { "+" } else { "" };
    [
        task.id.clone(),
        task.project.clone(),
        state(task),
        phase(task).into(),
        task.reason_code().into(),
        format::between(task.create_time, None),
        format::cost(task.cost_usd, 0) + at_least,
        task.title.clone(),
    ]
}

/// Says where the rest is, for a command that shows only the task's own jobs or log.
pub fn note_candidates(task: &Task) {
    if let Some(race) = &task.race {
        let ids: Vec<&str> = race.candidates.iter().map(|candidate| candidate.task_id.as_str()).collect();
        super::note(&format!("Its candidates have their own jobs and logs, as tasks {}.", ids.join(", ")));
    }
}

/// Where delivered work is to be found, for `wait`.
pub fn delivery(task: &Task) -> String {
    format::fields(&[
        ("Issue", task.issue_url.clone()),
        ("Branch", task.branch.clone()),
        ("Pull req.", task.pr_url.clone()),
        ("CI", ci(task)),
    ])
}

/// Everything about a task, for `show`.
pub fn details(task: &Task, checks: Option<&Checks>) -> String {
    let phases = task.phases.iter().map(|phase| match phase.state() {
        PhaseState::Pending => phase.name.clone(),
        state => format!("{} ({})", phase.name, word(state.as_str_name())),
    });
    let replans = if task.replan_attempt > 0 {
        format!(", replanned {}", format::count(task.replan_attempt, "time"))
    } else {
        String::new()
    };
    let replies = if task.pending_replies > 0 {
        format!("{} not yet read by an agent", task.pending_replies)
    } else {
        String::new()
    };
    let issue_prefix = task.issue_key.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut fields = vec![
        ("Task", format!("{}: {}", task.id, task.title)),
        ("Project", task.project.clone()),
        ("Campaign", task.campaign.clone()),
        (
            "Candidate",
            if task.race_task_id.is_empty() { String::new() } else { format!("of task {}", task.race_task_id) },
        ),
        ("State", state(task)),
        (
            "Reason",
            task.reason.as_ref().map(|reason| format!("{}: {}", reason.code, reason.message)).unwrap_or_default(),
        ),
        ("Allowed", task.allowed_directives.join(", ")),
        ("Phases", phases.collect::<Vec<_>>().join(", ")),
        ("Round", format!("{}{replans}", task.round)),
        ("Replies", replies),
        ("Worker", task.worker.clone()),
        (
            "After",
            task.after
                .iter()
                .cloned()
                .chain(task.after_issues.iter().map(|number| format!("{issue_prefix}{number}")))
                .collect::<Vec<_>>()
                .join(", "),
        ),
        ("Base", task.base.clone()),
        (
            "Merge queue",
            if task.merge_queue_place > 0 { format!("number {}", task.merge_queue_place) } else { String::new() },
        ),
        ("Builds on", task.builds_on.join(", ")),
    ];
    fields.extend(result_fields(task, checks, None));
    let outputs = checks.iter().flat_map(|checks| &checks.checks).filter(|check| !check.output.trim().is_empty());
    let outputs = outputs.map(|check| format!("$ {}\n{}", check.command, text::last_lines(&check.output, 500)));
    fields.extend([
        ("Output", outputs.collect::<Vec<_>>().join("\n")),
        ("Artefacts", task.artefacts.join(", ")),
        ("Not attached", task.missing_attachments.join("\n")),
        ("Submitted", format!("{} by {}", format::local_time(task.create_time), task.author)),
        ("Ended", format::local_time(task.end_time)),
        ("Body", task.body.clone()),
    ]);
    format::fields(&fields)
}

/// The task's result, for the end of `run`.
pub fn result(task: &Task, checks: Option<&Checks>, diff: Option<&str>) -> String {
    format::fields(&result_fields(task, checks, diff))
}

fn result_fields(task: &Task, checks: Option<&Checks>, diff: Option<&str>) -> Vec<(&'static str, String)> {
    let change = task.change.clone().unwrap_or_default();
    let evidence = task.evidence.clone().unwrap_or_default();
    let branch = match task.delivered_commit.as_str() {
        "" => format!("{} (not pushed)", task.branch),
        commit => format!("{} at {}", task.branch, format::short_commit(commit)),
    };
    vec![
        ("Candidates", task.race.as_ref().map(race::candidates).unwrap_or_default()),
        ("Race", task.race.as_ref().map(|race| race.reasons.join("\n")).unwrap_or_default()),
        ("Questions", task.open_questions.join("\n")),
        ("Issue", task.issue_url.clone()),
        ("Branch", branch),
        ("Pull req.", task.pr_url.clone()),
        ("CI", ci(task)),
        ("Change", if change.commit.is_empty() { String::new() } else { diffstat(&change, diff.unwrap_or_default()) }),
        ("Unplanned", change.unplanned_files.join("\n")),
        ("Protected", change.protected_files.join("\n")),
        ("Test edits", change.edited_tests.join("\n")),
        ("Ignored", change.ignored_files.join("\n")),
        ("Checks", verification(task.verification(), checks)),
        (
            "Network",
            if task.refused_hosts.is_empty() { String::new() } else { drover::hosts::refusal(&task.refused_hosts) },
        ),
        ("Concerns", evidence.concerns.join("\n")),
        ("Evidence", evidence.findings.join("\n")),
        ("Cost", format::cost(task.cost_usd, task.jobs_without_cost)),
    ]
}

/// The totals, then the first files of `diff` with their lines added and removed.
fn diffstat(change: &Change, diff: &str) -> String {
    const FILES_SHOWN: usize = 20;
    let mut files: Vec<(String, usize, usize)> = Vec::new();
    let mut in_hunk = false;
    for line in diff.lines() {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            let new_path = paths.rsplit_once(" b/").or_else(|| paths.rsplit_once(" \"b/"));
            let path = new_path.map_or(paths, |(_, path)| path.trim_end_matches('"'));
            // A file that became a symbolic link appears twice in a diff: as a removal and as an addition.
            if files.last().is_none_or(|(last, ..)| last != path) {
                files.push((path.to_owned(), 0, 0));
            }
            in_hunk = false;
        } else if let Some((path, added, removed)) = files.last_mut() {
            in_hunk |= line.starts_with("@@");
            if let Some(old_path) = line.strip_prefix("rename from ") {
                *path = format!("{} => {path}", old_path.trim_matches('"'));
            } else if let Some(counts) = artefact::read_cut_file_mark(line) {
                (*added, *removed) = counts;
            } else if in_hunk {
                *added += usize::from(line.starts_with('+'));
                *removed += usize::from(line.starts_with('-'));
            }
        }
    }
    let Change { files_changed, insertions, deletions, .. } = change;
    let mut stat = format!("{} changed, +{insertions} -{deletions}", format::count(*files_changed, "file"));
    for (path, added, removed) in files.iter().take(FILES_SHOWN) {
        stat += &format!("\n  {path}  +{added} -{removed}");
    }
    if files.len() > FILES_SHOWN {
        stat += &format!("\n  and {} more, which `drover diff` shows", files.len() - FILES_SHOWN);
    }
    stat
}

fn verification(verification: Verification, checks: Option<&Checks>) -> String {
    let describe = |check: &CheckRun| {
        let base = match check.fails_on_base {
            Some(true) => " (the base fails it too)",
            Some(false) => " (the base passes it)",
            None => "",
        };
        format!("\n  {}: {}{base}", check.verdict(), format::one_line(&check.command))
    };
    let each: String = checks.iter().flat_map(|checks| &checks.checks).map(describe).collect();
    match verification {
        Verification::Unspecified | Verification::Pending => "not run yet".into(),
        Verification::Unverified => format!("unverified: no check applies{each}"),
        Verification::Passed => format!("passed{each}"),
        Verification::Failed => format!("failed{each}"),
    }
}

pub fn event(event: &Event) -> String {
    let author = if event.author.is_empty() { String::new() } else { format!(" [{}]", event.author) };
    let time = format::local_time(event.time);
    format!("{:>3}  {time}  {:15}  {}{author}", event.sequence, event.kind, format::one_line(&event.message))
}

#[cfg(test)]
mod tests {
    use drover::v1::TaskState;

    use super::*;

    #[test]
    fn an_unverified_task_says_so_in_every_view() {
        let task = Task {
            state: TaskState::Complete.into(),
            verification: Verification::Unverified.into(),
            ..Task::default()
        };
        for view in [state(&task), status(&task), details(&task, None), result(&task, None, None)] {
            assert!(view.contains("unverified"), "{view}");
        }
    }

    #[test]
    fn a_diffstat_counts_lines_that_look_like_headers() {
        let diff = "diff --git a/a b.sql b/a b.sql\n--- a/a b.sql\n+++ b/a b.sql\n@@ -1 +1,2 @@\n--- old\n+++ new\n+x\n\
                    diff --git a/logo.png b/logo.png\nBinary files differ\n";
        let change = Change { files_changed: 2, insertions: 2, deletions: 1, ..Change::default() };
        assert_eq!(diffstat(&change, diff), "2 files changed, +2 -1\n  a b.sql  +2 -1\n  logo.png  +0 -0");
    }
}
