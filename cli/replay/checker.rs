//! Runs checks on a commit of a replay, in a worker's sandbox and with no server.

use std::{
    env,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use drover::{
    artefact::{self, CheckRun, CheckStatus, Checks, TestCounts},
    files,
    sandbox::Mode,
    settings::{Check, Settings},
    toolchains,
    v1::{self, Checkpoint, Lease, Outcome, RunChecks, lease::Action},
};

use super::records;
use crate::{
    local::{DataFolder, OneJob, read_report},
    output::format::shell_word,
    repo::history::{BASE_BRANCH, History},
};

pub struct Checker<'a> {
    history: &'a History,
    settings: &'a Settings,
    checks: Vec<v1::Check>,
    sandbox: Mode,
    /// The folder of the jobs, which is the only one that their sandbox is told to hide.
    folder: DataFolder,
    log: PathBuf,
    /// The folder into which `untracked_files` has a job copy what it finds.
    found: PathBuf,
}

/// What the checks say of one commit.
#[derive(Default)]
pub struct Checked {
    /// Why the commit does not pass. It is absent if the commit passes.
    pub failure: Option<String>,
    /// Whether the job was refused, as when setup fails on the base. The commit is then not to blame.
    pub is_refused: bool,
    pub is_flaky: bool,
    pub tests: Option<TestCounts>,
    /// The hosts that the base was seen to use.
    pub hosts: Vec<String>,
}

impl<'a> Checker<'a> {
    pub fn new(data: &DataFolder, history: &'a History, settings: &'a Settings, sandbox: Mode) -> Result<Self> {
        // Every check runs, so that a score does not depend on which files an agent changed.
        let always = |check: &Check| v1::Check { paths: Vec::new(), ..check.to_proto() };
        let checks = settings.checks_in_pipeline().map(always).collect();
        let folder = DataFolder::at(&data.join("checker"))?;
        Ok(Self { history, settings, checks, sandbox, folder, log: data.log("checks"), found: data.join("found") })
    }

    /// Identifies all that a result depends on, other than the commit.
    pub fn key(&self) -> String {
        let Settings { setup, env, before_job, sandbox, .. } = self.settings;
        let is_sandboxed = self.sandbox != Mode::Off;
        records::key(&[&format!("{:?}", (setup, &self.checks, env, before_job, sandbox, is_sandboxed))])
    }

    /// Checks `commit` as a task's work on `base`. Only the base may thereby teach the sandbox new hosts.
    pub async fn run(&self, base: &str, commit: &str) -> Result<Checked> {
        self.run_checks(base, commit, self.checks.clone()).await
    }

    /// Runs `command` on `base` in place of the checks, and returns its failure if it fails.
    pub async fn run_command(&self, base: &str, command: String) -> Result<Option<String>> {
        Ok(self.run_checks(base, base, vec![v1::Check { command, ..Default::default() }]).await?.failure)
    }

    /// Copies the files with one of these `names` that setup and the checks leave in a workspace of `base`. Returns the
    /// folder that holds the copies.
    pub async fn untracked_files(&self, base: &str, names: &[&str]) -> Result<&Path> {
        files::remove(&self.found)?;
        let word = |path: &Path| shell_word(&path.to_string_lossy());
        let toolchains = toolchains::shown(&env::home_dir().unwrap_or_default());
        let skipped: String = toolchains.map(|path| format!("-path {} -prune -o ", word(&path))).collect();
        let wanted: String = names.iter().map(|name| format!(" -e {}", shell_word(&format!("/{name}")))).collect();
        let command = format!(
            "{{ git -c core.quotePath=false ls-files --others | sed 's|^|./|'; \
             find \"$HOME\" $CARGO_HOME $GOPATH $GOMODCACHE {skipped}-type f -print 2>/dev/null; }} | grep -F{wanted} | \
             while IFS= read -r f; do mkdir -p {0}/\"${{f%/*}}\" && cp -fP \"$f\" {0}/\"$f\" || :; done",
            word(&self.found)
        );
        match self.run_command(base, command).await? {
            Some(failure) => bail!("cannot find out what setup installs: {failure}"),
            None => Ok(&self.found),
        }
    }

    async fn run_checks(&self, base: &str, commit: &str, checks: Vec<v1::Check>) -> Result<Checked> {
        let repo = self.folder.join("checked.git");
        self.history.extract(&repo, base, Some(commit))?;
        let phase = self.settings.main_check_phase(self.settings.phases.iter().map(String::as_str));
        let mut lease = self.settings.lease(&self.key(), &repo.to_string_lossy(), phase.unwrap_or("verify"), None);
        // Every job lists the folder, since a job with other sandbox settings would not share the prepared base.
        lease.sandbox.get_or_insert_default().write.push(self.found.to_string_lossy().into());
        let source = lease.source.get_or_insert_default();
        (source.base, source.branch, source.commit) = (BASE_BRANCH.into(), "work".into(), commit.into());
        source.checkpoint = Some(Checkpoint { base_commit: base.into(), commit: commit.into(), ..Default::default() });
        let action = Action::RunChecks(RunChecks { checks, ..Default::default() });
        let lease = Lease { action: Some(action), outputs: vec![artefact::CHECKS.into()], ..lease };

        let job = OneJob { data: &self.folder, sandbox: self.sandbox, keeps_base: true };
        let result = job.run_with_log(lease, File::options().create(true).append(true).open(&self.log)?.into()).await?;
        let hosts = result.learned_hosts.clone();
        match result.outcome() {
            Outcome::Succeeded => {}
            outcome @ (Outcome::Failed | Outcome::Refused) => {
                let is_refused = outcome == Outcome::Refused;
                return Ok(Checked { failure: Some(result.message), is_refused, hosts, ..Checked::default() });
            }
            _ => bail!("the checks cannot run: {}", result.message),
        }
        let runs = read_report::<Checks>(&result)?.checks;
        let describe = |run: &CheckRun| format!("{}\n{}", run.headline(), run.end_of_output());
        Ok(Checked {
            failure: runs.iter().find(|run| run.has_failed()).map(describe),
            is_refused: false,
            is_flaky: runs.iter().any(|run| run.status == CheckStatus::Flaky),
            tests: CheckRun::total_tests(&runs),
            hosts,
        })
    }
}
