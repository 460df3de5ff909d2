//! What reached the remote: only checked commits, made of the work that counted, and never over another commit.

use drover::v1::{Outcome, TaskState};
use git2::Repository;

use super::{Checker, Push, Records, Rule, Runs, Story};
use crate::harness::Scratch;

impl Checker {
    pub(super) fn deliveries(&mut self, story: &Story, runs: &Runs, records: &Records, remote: &Repository) {
        let Story { task, events, jobs, .. } = story;
        let mut last = None;
        for (position, event) in events.iter().enumerate().filter(|(_, event)| event.kind == "delivered") {
            self.count("deliveries", 1);
            let (commit, branch) = (&event.details["commit"], &event.details["branch"]);
            last = Some((event.round, commit));
            self.require(holds(remote, branch, commit), Rule::NothingLost, story, || {
                format!("{branch} lacks {commit}")
            });

            let key = (task.id.clone(), commit.clone());
            let is_reviewed = records.reviewed.contains(&key) || task.phases.iter().all(|it| it.name != "review");
            let is_checked = records.checked.contains(&key) && passes_in_a_fresh_clone(remote, commit);
            self.require(is_checked && is_reviewed, Rule::OnlyCheckedCommits, story, || {
                format!("{commit} was delivered (checked: {is_checked}, reviewed: {is_reviewed})")
            });

            // Each run of implement adds its name to this file. A lost job's may stay, by way of its checkpoint.
            let name = format!("work-{}.txt", task.id);
            let work = file(remote, commit, &name).unwrap_or_default();
            // A round may start from another task's work, which started from an earlier round of this one.
            let inherited = (records.checked.iter())
                .filter(|(other, theirs)| *other != task.id && event.round > 1 && descends(remote, commit, theirs))
                .filter_map(|(_, theirs)| file(remote, theirs, &name));
            let inherited: Vec<String> = inherited.collect();
            let ended = events[..position].iter().filter(|it| it.kind == "job_ended").map(|it| it.job).max();
            let mut newest = None;
            for job in jobs.iter().filter(|job| job.phase == "implement") {
                let Some(run) = runs.get(&job.number) else { continue };
                if job.round != event.round {
                    let is_inherited = inherited.iter().any(|work| work.contains(run));
                    self.require(!work.contains(run) || is_inherited, Rule::Fenced, story, || {
                        format!("{commit} holds the work of job {}, from another round", job.number)
                    });
                } else if job.outcome() == Outcome::Succeeded && Some(job.number) <= ended {
                    newest = Some(run.as_str());
                    self.require(work.contains(run), Rule::NothingLost, story, || {
                        format!("{commit} lacks the work of job {}", job.number)
                    });
                }
            }
            // The work of a race's winner is in a file of its own.
            let is_winners = newest.is_none() && story.winners().contains_key(&event.round);
            self.require(
                is_winners || (newest.is_some() && work.lines().last() == newest),
                Rule::Fenced,
                story,
                || format!("{commit} is not the work of the last implement job that succeeded"),
            );
        }
        let is_delivered = last == Some((task.round, &task.delivered_commit));
        self.require(is_delivered || task.state() != TaskState::Complete, Rule::NothingLost, story, || {
            "it is complete, but its round delivered nothing".into()
        });
    }

    /// The remote's reflogs show every push, a superseded job's too.
    pub(super) fn branches(&mut self, remote: &Repository, pushes: &[&Push], records: &Records) {
        for Push { branch, commit, .. } in pushes {
            if !holds(remote, branch, commit) {
                self.violate(Rule::NothingOverwritten, format!("{branch} has lost a person's commit {commit}"));
            }
        }
        for reference in remote.references_glob("refs/heads/*").unwrap() {
            let name = reference.unwrap().name().unwrap().to_owned();
            let branch = name.trim_start_matches("refs/heads/");
            let task = branch.trim_start_matches("drover/").split('-').next().unwrap();
            for update in remote.reflog(&name).unwrap().iter() {
                let commit = update.id_new().to_string();
                if !holds(remote, branch, &commit) {
                    self.violate(Rule::NothingOverwritten, format!("{branch} has lost {commit}"));
                }
                let is_clone = branch == "main" && update.id_old().is_zero();
                if !is_clone && pushes.iter().all(|push| push.commit != commit) {
                    self.count("pushes", 1);
                    if !records.checked.contains(&(task.into(), commit.clone())) {
                        self.violate(Rule::OnlyCheckedCommits, format!("{branch} was given {commit}, unchecked"));
                    }
                }
            }
        }
    }
}

fn passes_in_a_fresh_clone(remote: &Repository, commit: &str) -> bool {
    let scratch = Scratch::new();
    let script =
        r#"git clone --quiet --no-checkout "$0" clone && cd clone && git checkout --quiet "$1" && sh check.sh"#;
    scratch.command("sh").args(["-c", script]).arg(remote.path()).arg(commit).output().unwrap().status.success()
}

fn holds(remote: &Repository, branch: &str, commit: &str) -> bool {
    let Ok(tip) = remote.refname_to_id(&format!("refs/heads/{branch}")).map(|tip| tip.to_string()) else {
        return false;
    };
    tip == commit || descends(remote, &tip, commit)
}

pub(super) fn descends(remote: &Repository, commit: &str, ancestor: &str) -> bool {
    remote.graph_descendant_of(commit.parse().unwrap(), ancestor.parse().unwrap()).unwrap_or(false)
}

pub(super) fn file(remote: &Repository, commit: &str, path: &str) -> Option<String> {
    let blob = remote.revparse_single(&format!("{commit}:{path}")).ok()?.into_blob().ok()?;
    Some(String::from_utf8_lossy(blob.content()).into_owned())
}
