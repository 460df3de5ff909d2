//! Runs one job on this machine through the worker program, with no server. The job's log goes to stderr by default.

use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use drover::{
    sandbox::Mode,
    shutdown::StopSignals,
    v1::{JobRef, JobResult, Lease, Outcome},
};
use prost::Message;
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{DataFolder, program};

/// The worker that `run` and `up` start first.
const WORKER: &str = "local-1";
const OTHER_RELEASE: &str = "drover and drover-worker are of different releases";

pub struct OneJob<'a> {
    pub data: &'a DataFolder,
    pub sandbox: Mode,
    /// Whether the prepared base is saved for the local worker to reuse. Otherwise the data folder is left unchanged.
    pub keeps_base: bool,
}

impl OneJob<'_> {
    pub async fn run(&self, lease: Lease) -> Result<JobResult> {
        self.run_with_log(lease, Stdio::inherit()).await
    }

    pub async fn run_with_log(&self, lease: Lease, log: Stdio) -> Result<JobResult> {
        let lease = Lease { job: Some(JobRef { task_id: "0".into(), ..JobRef::default() }), ..lease };
        let mut command = Command::new(program::sibling("drover-worker")?);
        command.args(["__job", "--sandbox", &self.sandbox.to_string()]);
        command.arg("--data").arg(self.data.worker(WORKER)).arg("--hide").arg(self.data.path());
        if self.keeps_base {
            self.data.create()?;
            command.arg("--keep-base");
        }
        program::die_with_parent(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log), Signal::TERM);
        let (mut signals, mut child) = (StopSignals::listen()?, command.spawn().context("cannot start drover-worker")?);
        let (pid, mut stdin) = (child.id(), child.stdin.take().context("drover-worker has no stdin")?);
        stdin.write_all(&lease.encode_to_vec()).await.context("drover-worker ended at once")?;
        drop(stdin);
        let pass_on_signals = async {
            loop {
                signals.next().await;
                pid.into_iter().for_each(|pid| program::send(pid, Signal::INT));
            }
        };
        let output = tokio::select! {
            output = child.wait_with_output() => output?,
            never = pass_on_signals => never,
        };
        ensure!(output.status.success(), "drover-worker ended ({})", output.status);
        let result = JobResult::decode(&output.stdout[..]).context(OTHER_RELEASE)?;
        if result.outcome() == Outcome::Stopped {
            bail!("interrupted; nothing was changed");
        }
        Ok(result)
    }
}

/// Reads the one artefact of a job that succeeded.
pub fn read_report<T: DeserializeOwned>(result: &JobResult) -> Result<T> {
    let report = result.artefacts.first().context("drover-worker gave no report")?;
    serde_json::from_slice(&report.content).context(OTHER_RELEASE)
}
