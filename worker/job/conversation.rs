//! Carries an agent's conversation from one job to the next. No failure here fails a job: if the conversation cannot be
//! resumed, the agent starts from a recap.

use std::{
    fs::File,
    io,
    sync::{Arc, Mutex},
};

use drover::{
    checkpoint, limits, lock, text,
    v1::{self, RunAgent},
};
use tokio::sync::watch;
use uuid::Uuid;

use super::Job;
use crate::worker::{
    agent::{Agent, Progress, Transcripts, transcript},
    data::blocking,
    failure::{Failure, FailureKind},
    uplink::retry_while_unavailable,
};

pub struct Conversation<'a> {
    job: &'a Job<'a>,
    /// The agent's key, in the format of `v1::Bench::agent`.
    agent: String,
    transcripts: Option<Arc<dyn Transcripts>>,
    earlier: Option<&'a v1::Conversation>,
    pub progress: watch::Sender<Progress>,
    stored: Mutex<Extent>,
}

/// The size of a conversation, which is compared to tell whether it has grown.
#[derive(Clone, Copy, Default, PartialEq)]
struct Extent {
    entries: usize,
    transcript_bytes: u64,
}

/// A conversation as it was at one moment.
pub struct Draft {
    description: v1::Conversation,
    transcript: Arc<File>,
    extent: Extent,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(job: &'a Job<'a>, agent: &dyn Agent, run: &'a RunAgent) -> Self {
        let earlier = run.conversation.as_ref();
        let recap = earlier.map_or_else(String::new, |earlier| format!("{}\n", earlier.recap));
        Self {
            job,
            agent: run.agent.as_ref().map(v1::Agent::key).unwrap_or_default(),
            transcripts: agent.transcripts(),
            earlier,
            progress: watch::Sender::new(Progress { recap, ..Progress::default() }),
            stored: Mutex::default(),
        }
    }

    /// Gives the agent the transcript that the lease names, and returns the session to resume.
    pub async fn restore(&self) -> Result<Option<Uuid>, Failure> {
        let Some(earlier) = self.earlier.filter(|earlier| earlier.size_bytes > 0) else { return Ok(None) };
        let Some(transcripts) = self.transcripts.clone().filter(|_| earlier.agent == self.agent) else {
            self.job.log.write(&format!("Taking over from {}, with a recap of its work", earlier.agent));
            return Ok(None);
        };
        let restored = async { Ok::<_, Failure>(self.download(earlier, transcripts).await) };
        match self.job.unless_interrupted(restored).await? {
            Ok(session) => {
                let whose = if earlier.has_finished { "last implement" } else { "interrupted" };
                self.job.log.write(&format!("Resuming the conversation of the {whose} job"));
                Ok(Some(session))
            }
            Err(failure) if failure.kind == FailureKind::Revoked => Err(failure),
            Err(failure) => {
                self.start_afresh(&failure.message);
                Ok(None)
            }
        }
    }

    pub fn start_afresh(&self, why: &str) {
        self.job.log.warn(&format!("cannot resume the conversation, so the agent starts afresh with a recap: {why}"));
    }

    async fn download(&self, earlier: &v1::Conversation, transcripts: Arc<dyn Transcripts>) -> Result<Uuid, Failure> {
        let download = retry_while_unavailable(|| async {
            let mut copy = tempfile::tempfile_in(&self.job.task.state)?;
            self.job.uplink()?.download_conversation(&self.job.id, &mut copy).await?;
            Ok(copy)
        });
        let copy = download.await.map_err(|error| error.into_failure("download it"))?;
        let expected = (earlier.size_bytes, earlier.sha256.clone());
        let restore = blocking(move || {
            if checkpoint::measure(&copy)? != expected {
                return Err(io::Error::other("its size or SHA-256 is not what the lease says"));
            }
            transcript::restore(transcripts.as_ref(), &copy)
        });
        restore.await.map_err(|error| FailureKind::Failed.because(error.to_string()))
    }

    /// Returns a notice for the prompt, since a resumed agent may remember work that was not kept.
    pub fn notice(&self) -> String {
        let Some(earlier) = self.earlier else { return String::new() };
        let mut notice = format!(
            "\n\n## What was kept\n\nYour working tree is now {}. Use the paths of this message, not earlier ones. \
             Processes that you started have ended, and files that git ignores may be gone.",
            self.job.worker.sandbox.tree_of(&self.job.task).display()
        );
        if !earlier.has_finished && !self.job.lease.outputs.is_empty() {
            let names = self.job.lease.outputs.join(", ");
            notice
                .push_str(&format!(" Whatever you wrote to {names} before the interruption is lost: write it again."));
        }
        notice + "\n"
    }

    /// Copies the conversation, if it has grown. Any later checkpoint holds all the work that the copy mentions.
    pub async fn draft(&self) -> Option<Draft> {
        let Progress { session, recap, entries } = self.progress.borrow().clone();
        let (masker, folder) = (self.job.secrets.masker(), self.job.task.state.clone());
        let recap = text::cut(&masker.text(&text::printable(recap.trim())), limits::MESSAGE - 64).into_owned();
        let (agent, source) = (self.agent.clone(), self.transcripts.clone().zip(session));
        let stored = *lock(&self.stored);
        let draft = blocking(move || -> io::Result<Option<Draft>> {
            let path = source.as_ref().and_then(|(transcripts, session)| transcripts.find(*session));
            let transcript_bytes = path.and_then(|path| path.symlink_metadata().ok()).map_or(0, |found| found.len());
            let extent = Extent { entries, transcript_bytes };
            if extent == stored {
                return Ok(None);
            }
            let copy = tempfile::tempfile_in(folder)?;
            if let Some((transcripts, session)) = source.filter(|_| transcript_bytes > 0)
                && let Err(cause) = transcript::copy(transcripts.as_ref(), session, &masker, &copy)
            {
                tracing::warn!(%cause, "cannot copy the agent's transcript; only its recap is kept");
                copy.set_len(0)?;
            }
            let (size_bytes, sha256) = checkpoint::measure(&copy)?;
            let description = v1::Conversation { agent, recap, size_bytes, sha256, has_finished: false };
            Ok(Some(Draft { description, transcript: Arc::new(copy), extent }))
        });
        draft.await.inspect_err(|cause| tracing::warn!(%cause, "cannot copy the agent's conversation")).ok()?
    }

    /// Uploads `draft`. With `retry`, the upload is repeated until an outage is over.
    pub async fn store(&self, draft: Option<Draft>, retry: bool) -> Result<(), Failure> {
        let Some(Draft { description, transcript, extent }) = draft else { return Ok(()) };
        let once =
            || async { self.job.uplink()?.upload_conversation(&self.job.id, &description, transcript.clone()).await };
        self.job.upload("store the conversation", retry, once).await?;
        *lock(&self.stored) = extent;
        Ok(())
    }

    /// Stores the conversation of an agent that has ended, if a job or a person may resume it. The agent's files must
    /// have been stored first.
    pub async fn store_at_end(&self, failure: Option<&Failure>) {
        let is_wanted = match failure.map(|failure| failure.kind) {
            Some(FailureKind::Revoked) => false,
            None | Some(FailureKind::Failed) => self.job.is_implement() && self.transcripts.is_some(),
            Some(_) => true,
        };
        if is_wanted && let Err(cause) = self.store(self.draft().await, true).await {
            self.job.log.warn(&cause.message);
        }
    }
}
