//! Each job's log holds one run's numbered lines, with no gap or repeat, and ends as the job did.

use drover::v1::{Job, Outcome};

use super::{Checker, Records, Rule, Runs, Story};

impl Checker {
    pub(super) fn logs(&mut self, story: &Story, records: &Records, followed: Option<&String>) -> Runs {
        if let Some(followed) = followed {
            self.count("bytes_followed", followed.len());
            let stored: String = story.log.iter().map(|chunk| chunk.text.as_str()).collect();
            self.require(stored.starts_with(followed), Rule::LogsWhole, story, || {
                "its follower read something other than the stored log".into()
            });
        }
        let mut runs = Runs::new();
        for job in story.jobs.iter().filter(|job| job.outcome() != Outcome::Unspecified) {
            // The last line that the server writes points at the next job's start.
            let of_job = story
                .log
                .iter()
                .filter(|chunk| chunk.next.is_some_and(|next| next.job - i32::from(next.offset == 0) == job.number));
            let text: String = of_job.map(|chunk| chunk.text.as_str()).collect();
            let prefix = format!(" - {} - ", job.phase);
            let entries: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once(&prefix)?.1)).collect();
            self.count("log_lines", entries.len());
            let headers = entries.iter().filter(|entry| entry.starts_with("Starting ")).count();
            self.require(entries.len() == text.lines().count() && headers <= 1, Rule::LogsWhole, story, || {
                format!("job {} has a torn or foreign line", job.number)
            });
            self.ending(story, job, entries.last().unwrap_or(&""));
            runs.extend(self.agents_lines(story, job, &entries, records).map(|run| (job.number, run)));
        }
        runs
    }

    fn ending(&mut self, story: &Story, job: &Job, last: &str) {
        let (is_footer, is_error) = (last.starts_with("Completed"), last.starts_with("Error: "));
        let what = || format!("job {} is {:?} ({}), but its log ends {last:?}", job.number, job.outcome(), job.message);
        self.require(is_footer || is_error, Rule::LogsWhole, story, what);
        let has_bad_code = last.strip_prefix("Completed with exit code ").is_some_and(|code| code != "0");
        let is_own_result = match job.outcome() {
            Outcome::Succeeded => is_footer && !has_bad_code,
            // Whatever comes of a job that was told to stop counts as stopped.
            Outcome::Stopped => true,
            _ => is_error || has_bad_code,
        };
        self.require(is_own_result, Rule::Fenced, story, what);
    }

    fn agents_lines(&mut self, story: &Story, job: &Job, entries: &[&str], records: &Records) -> Option<String> {
        let said: Vec<(&str, &str)> =
            entries.iter().filter_map(|entry| entry.strip_prefix("run ")?.split_once(" line ")).collect();
        let Some(&(run, _)) = said.first() else {
            let needs_none = job.agent.is_empty() || job.outcome() != Outcome::Succeeded;
            self.require(needs_none, Rule::LogsWhole, story, || format!("job {} lacks its agent's lines", job.number));
            return None;
        };
        let is_in_order = said.iter().zip(1..).all(|(line, number)| *line == (run, &number.to_string()));
        // A lost or revoked job keeps what had arrived. An agent that is stopped may not come to its end.
        let printed = records.lines.get(run);
        let is_all = match job.outcome() {
            Outcome::Lost | Outcome::Revoked => true,
            Outcome::Succeeded => printed == Some(&said.len()),
            _ => printed.is_none_or(|printed| *printed == said.len()),
        };
        self.require(is_in_order && is_all, Rule::LogsWhole, story, || {
            format!("job {} has {} of {printed:?} lines (in order: {is_in_order})", job.number, said.len())
        });
        let place = format!("/{}/tasks/{}", job.worker, job.task_id);
        self.require(records.folders.get(run).is_some_and(|it| it.ends_with(&place)), Rule::Fenced, story, || {
            format!("job {} shows a run that was not in {place}", job.number)
        });
        Some(run.into())
    }
}
