//! Finds the past commits that make good tasks: their tests fail without the change, and pass with it.

use anyhow::{Result, bail};
use drover::{artefact::TestCounts, limits, paths, sandbox::Mode, text};
use serde::{Deserialize, Serialize};

use super::{Replay, answers::Answers, issues::Issues, records};
use crate::{
    output::{self, format},
    repo::history::PastCommit,
};

const COMMITS_READ: usize = 5000;
/// A larger commit is seldom one task that its message describes.
const MOST_FILES: usize = 30;
/// After this many unusable commits in a row, the history has most likely become too old for today's setup.
const MOST_MISSES: usize = 25;
/// How often the checks must pass on the commit itself.
const PASSES: usize = 3;

pub struct PastTask {
    pub commit: PastCommit,
    pub title: String,
    pub body: String,
    /// The address of the issue that the text is from. It is absent if the text is the commit's message.
    pub issue_url: Option<String>,
    pub proof: Proof,
}

#[derive(Deserialize, Serialize)]
pub struct Proof {
    /// A solution must pass at least this many tests, so that turning the tests off solves nothing.
    pub tests: u32,
    /// The hosts that the base uses, any of which may have a later release.
    pub hosts: Vec<String>,
}

#[derive(Deserialize, Serialize)]
enum Verdict {
    Usable(Proof),
    PassesBefore,
    Broken(String),
    Flaky,
    /// Holds the path of a file with the answer that setup or the checks install.
    Installed(String),
}

/// How many commits changed tests and source, and still are no task.
#[derive(Default, Serialize)]
pub struct LeftOut {
    pub passes_before: usize,
    pub broken: usize,
    pub flaky: usize,
    pub installed: usize,
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { passes_before, broken, flaky, installed } = self;
        write!(f, "{passes_before} passing without the change, {broken} broken, {flaky} flaky")?;
        if *installed > 0 { write!(f, ", {installed} installed by setup") } else { Ok(()) }
    }
}

impl Replay<'_> {
    /// Returns at most `limit` tasks, newest first.
    pub async fn find_tasks(&mut self, limit: usize, mut issues: Issues) -> Result<(Vec<PastTask>, LeftOut)> {
        let (mut tasks, mut left_out, mut misses) = (Vec::new(), LeftOut::default(), Vec::new());
        for commit in self.history.newest(COMMITS_READ)? {
            let commit = commit?;
            let changes = |is_kind: fn(&str) -> bool| commit.files.iter().any(|file| is_kind(file));
            if commit.files.len() > MOST_FILES || !changes(paths::is_test) || !changes(paths::is_source) {
                continue;
            }
            let message = self.history.message(&commit)?;
            let Some((title, body)) = task_text(&message) else { continue };
            self.stop_if_interrupted().await?;
            output::raw_note(&format!("Checking {} {title:.60}: ", format::short_commit(&commit.id)));
            let key = records::key(&[&commit.id, &self.checker.key()]);
            let verdict = match self.records.get(&key)? {
                Some(verdict) => verdict,
                None => self.try_commit(&commit).await?,
            };
            self.records.put(&key, &verdict)?;
            misses.push(key);
            let mut example = String::new();
            let (count, why) = match verdict {
                Verdict::Usable(proof) => {
                    output::note(&format!("task {} of at most {limit}", tasks.len() + 1));
                    let issue = issues.named_in(&message, &self.records)?;
                    let of_issue =
                        issue.and_then(|it| Some((task_text(&format!("{}\n{}", it.title, it.body))?, Some(it.url))));
                    let ((title, body), issue_url) = of_issue.unwrap_or(((title, body), None));
                    tasks.push(PastTask { commit, title, body, issue_url, proof });
                    if tasks.len() == limit {
                        break;
                    }
                    misses.clear();
                    continue;
                }
                Verdict::PassesBefore => (&mut left_out.passes_before, "its tests pass without the change"),
                Verdict::Flaky => (&mut left_out.flaky, "its tests are flaky"),
                Verdict::Installed(path) => {
                    example = format!(": {}", format::one_line(&path));
                    (&mut left_out.installed, "setup or the checks install a copy of its answer")
                }
                Verdict::Broken(failure) => {
                    // Most such commits fail for one cause, such as a missing package, so one output is enough.
                    if left_out.broken == 0 {
                        example = format!(":\n    {}", text::last_lines(&failure, 1000).trim().replace('\n', "\n    "));
                    }
                    (&mut left_out.broken, "its setup or checks are broken")
                }
            };
            *count += 1;
            output::note(&format!("left out, since {why}{example}"));
            if misses.len() == MOST_MISSES {
                output::note(&format!("The search ends after {MOST_MISSES} unusable commits in a row."));
                break;
            }
        }
        if tasks.is_empty() {
            // The user may now install what the checks lacked, so these verdicts must not last.
            misses.iter().try_for_each(|key| self.records.remove(key))?;
            bail!(
                "the history has no usable commit ({left_out}). A usable commit changes source and test files, \
                 {MOST_FILES} files at most, and the checks pass only with its change. Try the settings with \
                 `drover doctor`, or deepen a shallow clone"
            );
        }
        Ok((tasks, left_out))
    }

    async fn try_commit(&self, commit: &PastCommit) -> Result<Verdict> {
        let with_tests = self.history.with_tests_of(&commit.parent, &commit.id, &[])?;
        let before = self.checker.run(&commit.parent, &with_tests).await?;
        if before.is_flaky {
            return Ok(Verdict::Flaky);
        } else if before.failure.is_none() {
            return Ok(Verdict::PassesBefore);
        }
        let parent = self.checker.run(&commit.parent, &commit.parent).await?;
        if let Some(refused) = [&before, &parent].into_iter().find(|checked| checked.is_refused) {
            return Ok(Verdict::Broken(refused.failure.clone().unwrap_or_default()));
        }
        // The commit's own count is only a cap: it may include tests in source files, which a solution need not have.
        let ran = [before.tests, parent.tests].into_iter().flatten().map(TestCounts::ran);
        let mut proof = Proof { tests: ran.fold(1, u32::max), hosts: Vec::new() };
        for nth in 0..PASSES {
            let after = self.checker.run(&commit.parent, &commit.id).await?;
            match after.failure {
                None if !after.is_flaky => {}
                Some(failure) if nth == 0 => return Ok(Verdict::Broken(failure)),
                _ => return Ok(Verdict::Flaky),
            }
            proof = Proof { tests: proof.tests.min(after.tests.map_or(0, |tests| tests.passed)), hosts: after.hosts };
        }
        Ok(self.installed_answer(commit).await?.map_or(Verdict::Usable(proof), Verdict::Installed))
    }

    /// Looks for the answer in the parent's workspace, since a dependency may itself depend on a later release.
    async fn installed_answer(&self, commit: &PastCommit) -> Result<Option<String>> {
        if self.sandbox == Mode::Off {
            return Ok(None);
        }
        let answers = Answers::of(self.history, [commit]);
        let folder = self.checker.untracked_files(&commit.parent, &answers.file_names()).await?;
        Ok(answers
            .copies_in(folder)
            .next()
            .map(|file| file.strip_prefix(folder).unwrap_or(&file).display().to_string()))
    }
}

/// Splits a commit's message or an issue's text into a title and a body that fit the API's limits.
fn task_text(message: &str) -> Option<(String, String)> {
    let message = text::printable(message);
    let (title, body) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
    let title = format::one_line(&text::cut(title, limits::TITLE / 2));
    (!title.is_empty()).then(|| (title, text::cut(body.trim(), limits::BODY / 2).into_owned()))
}
