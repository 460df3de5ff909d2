//! Reads and renews a login whose short-lived token is in a file of the user's. A refresh token may work only once, so
//! one lock guards its use across jobs, workers and, for Claude Code, the user's own program.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use drover::{limits, text};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{describe_error, keys::run_for_user};
use crate::worker::{
    data,
    environment::Environment,
    failure::{Failure, FailureKind},
};

/// Claude Code makes a folder of this name beside its login while it renews, and keeps touching the folder.
const LOCK: &str = ".oauth_refresh.lock";
const LOCK_IS_STALE: Duration = Duration::from_mins(1);
const LOCK_POLL: Duration = Duration::from_millis(50);
const LOCK_TOUCH: Duration = Duration::from_secs(1);
const RENEWAL_LIMIT: Duration = Duration::from_secs(30);

/// A short-lived token, and its expiry time if that is known.
pub type Token<'a> = (&'a str, Option<Timestamp>);

#[derive(Clone)]
pub struct Subscription {
    /// The JSON file that holds the login.
    pub file: PathBuf,
    pub read: fn(&Value) -> Option<Token<'_>>,
    pub renewal: Renewal,
    /// Tells a person how to log in again.
    pub remedy: &'static str,
}

#[derive(Clone)]
pub enum Renewal {
    /// `request` builds the call's body from the login, and `store` puts the response into the login.
    Call { url: &'static str, request: fn(&Value) -> Value, store: fn(&mut Value, &Value) },
    /// The agent's own program renews the file when it is run with this command.
    Program(Vec<String>),
}

impl Subscription {
    /// The login as it is on disk now, if it has a token.
    pub fn load(&self) -> Option<Value> {
        let login = serde_json::from_str(&text::read_file(&self.file, limits::BODY).ok()?).ok()?;
        (self.read)(&login).is_some_and(|(token, _)| !token.is_empty()).then_some(login)
    }

    /// The stored token, if it lasts for `margin` and is not the one that was `rejected`.
    fn usable(&self, margin: Duration, rejected: Option<&str>) -> Option<String> {
        let login = self.load()?;
        let (token, end) = (self.read)(&login)?;
        let lasts =
            end.is_none_or(|end| end.as_second() > Timestamp::now().as_second() + margin.as_secs().cast_signed());
        (lasts && Some(token) != rejected).then(|| token.to_owned())
    }

    pub(super) async fn token(
        &self,
        client: &reqwest::Client,
        variables: &Environment,
        margin: Duration,
        rejected: Option<&str>,
    ) -> Result<String, Failure> {
        if let Some(token) = self.usable(margin, rejected) {
            return Ok(token);
        }
        let (this, client, variables, old) =
            (self.clone(), client.clone(), variables.clone(), rejected.map(String::from));
        // The renewal is spawned: if cancelled with its job, it could spend the refresh token and lose the new one.
        let renewal = tokio::spawn(async move {
            let _lock = Lock::take(this.file.with_file_name(LOCK)).await.map_err(|cause| this.unwritable(cause))?;
            if this.usable(margin, old.as_deref()).is_some() { Ok(()) } else { this.renew(&client, &variables).await }
        });
        let renewed = renewal.await.map_err(io::Error::other)?;
        let ended = || renewed.err().unwrap_or_else(|| self.logged_out("its login is no longer valid"));
        self.usable(Duration::ZERO, rejected).ok_or_else(ended)
    }

    async fn renew(&self, client: &reqwest::Client, variables: &Environment) -> Result<(), Failure> {
        let (url, request, store) = match &self.renewal {
            Renewal::Call { url, request, store } => (*url, request, store),
            Renewal::Program(command) => {
                return run_for_user(command, variables).await.map(drop).map_err(|why| self.logged_out(&why));
            }
        };
        let mut login = self.load().ok_or_else(|| self.logged_out("its login is gone"))?;
        // Check that the new token can be stored before spending the refresh token.
        let file = self.file.canonicalize().and_then(|file| File::options().write(true).open(&file).map(|_| file));
        let file = file.map_err(|cause| self.unwritable(cause))?;
        let unanswered = |why: String| FailureKind::Transient.because(format!("cannot renew the agent's login: {why}"));
        let call = client.post(url).json(&request(&login)).timeout(RENEWAL_LIMIT).send();
        let response = call.await.map_err(|error| unanswered(describe_error(error)))?;
        match response.status().as_u16() {
            200 => {}
            status @ (400 | 401 | 403) => return Err(self.logged_out(&format!("{url} answered {status} to a renewal"))),
            status => return Err(unanswered(format!("{url} answered {status}"))),
        }
        let response: Value = response.json().await.map_err(|error| unanswered(describe_error(error)))?;
        if !response["access_token"].is_string() {
            return Err(unanswered(format!("{url} gave no token")));
        }
        // The file may hold other things too, which may have changed meanwhile.
        login = self.load().unwrap_or(login);
        store(&mut login, &response);
        replace(&file, &login.to_string()).map_err(|cause| self.unwritable(cause))
    }

    pub(super) fn logged_out(&self, why: &str) -> Failure {
        FailureKind::AgentUnfit.because(format!("the agent is not logged in on this worker ({why}); {}", self.remedy))
    }

    fn unwritable(&self, cause: io::Error) -> Failure {
        let file = self.file.display();
        FailureKind::AgentUnfit.because(format!(
            "cannot renew the login in {file}: {cause}; let the worker write that file and its folder"
        ))
    }
}

/// Replaces `file` atomically if possible. A file that is a mount point, as in a container, is overwritten instead.
fn replace(file: &Path, content: &str) -> io::Result<()> {
    let whole = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        draft.write_all(content.as_bytes())?;
        draft.as_file().sync_all()?;
        io::Result::Ok(draft.persist(file).map(drop)?)
    };
    whole().or_else(|_| fs::write(file, content))
}

struct Lock {
    folder: PathBuf,
    _touching: AbortOnDropHandle<()>,
}

impl Lock {
    async fn take(folder: PathBuf) -> io::Result<Self> {
        while let Err(error) = fs::create_dir(&folder) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(error);
            }
            if folder.exists() && (LOCK_IS_STALE..Duration::MAX).contains(&data::unchanged_for(&folder)) {
                data::remove(&folder)?;
            }
            sleep(LOCK_POLL).await;
        }
        let held = File::open(&folder)?;
        let touching = tokio::spawn(async move {
            while held.set_modified(SystemTime::now()).is_ok() {
                sleep(LOCK_TOUCH).await;
            }
        });
        Ok(Self { folder, _touching: AbortOnDropHandle::new(touching) })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
