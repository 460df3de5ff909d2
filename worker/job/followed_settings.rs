//! Tells the server of a new `drover.toml` on the base branch of a project that follows that file.

use drover::{
    settings::{self, FILE_NAME},
    v1::{FollowedSettings, Refusal, ReportSettingsRequest},
};

use super::{Job, source::OPTIONAL_CALL_TIMEOUT};
use crate::worker::{
    failure::{Failure, FailureKind},
    git::{CommitFiles, GitError},
    uplink::retry_while_unavailable,
};

impl Job<'_> {
    /// Ends the job if the project now has other settings than the lease was made from.
    pub(super) async fn follow_settings(&self) -> Result<(), Failure> {
        let Some(followed) = &self.lease.followed_settings else { return Ok(()) };
        let read =
            async { Ok::<_, Failure>(tokio::time::timeout(OPTIONAL_CALL_TIMEOUT, self.read_settings(followed)).await) };
        let problem = match self.unless_interrupted(read).await? {
            Ok(Ok(Some(text))) if settings::digest(&text) == followed.sha256 => return Ok(()),
            Ok(Ok(Some(settings))) => {
                let (job, replaces_sha256) = (Some(self.id.clone()), followed.sha256.clone());
                let request = ReportSettingsRequest { job, settings, replaces_sha256 };
                let report =
                    retry_while_unavailable(|| async { self.uplink()?.report_settings(request.clone()).await });
                let report = async { report.await.map_err(|error| error.into_failure("report the settings")) };
                self.unless_interrupted(report).await?
            }
            Ok(Ok(None)) => "the base branch has no such text file".to_owned(),
            Ok(Err(failure)) => failure.message,
            Err(_) => "the repository does not answer".to_owned(),
        };
        if problem.is_empty() {
            let message = format!("the project has taken a new {FILE_NAME}, so the job starts again");
            return Err(FailureKind::Refused(Refusal::SettingsChanged).because(message));
        }
        self.log.warn(&format!("the project keeps its settings, and does not take its {FILE_NAME}: {problem}"));
        Ok(())
    }

    /// The fetch must succeed, since an older tip would bring earlier settings back.
    async fn read_settings(&self, followed: &FollowedSettings) -> Result<Option<String>, Failure> {
        let (clone, mut branch) = (self.clone_of_project().await?, followed.branch.clone());
        clone.follow(self.checkout().await).await?;
        self.fetch(&clone, &mut branch, false).await?;
        let read =
            async { CommitFiles::open(&clone, self, clone.base_tip(&branch).await?).await?.text(FILE_NAME).await };
        read.await.map_err(GitError::into)
    }
}
