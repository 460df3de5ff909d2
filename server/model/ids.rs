//! Typed ids, so that the compiler refuses one kind of id in the place of another.

use std::{fmt, ops::Deref};

use drover::{settings::Settings, v1};
use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(TaskId(i64));
number!(
    /// Names an issue within its repository.
    IssueKey(i32)
);
number!(
    /// Names a pull request within its repository.
    PullNumber(i32)
);
number!(
    /// Names a conversation, of an issue or of a pull request. GitHub and Gitea number both in one series.
    ThreadNumber(i32)
);

impl From<IssueKey> for ThreadNumber {
    fn from(issue: IssueKey) -> Self {
        Self(issue.0)
    }
}

impl From<PullNumber> for ThreadNumber {
    fn from(pull: PullNumber) -> Self {
        Self(pull.0)
    }
}

/// Names a job within its task. It is also the fencing token, since only the lease's holder knows the key.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct JobId {
    pub number: i32,
    pub key: i64,
}

/// Names a job among all tasks.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct JobRef {
    pub task: TaskId,
    pub id: JobId,
}

impl JobRef {
    /// Returns `None` for a reference that no lease could have held.
    pub fn parse(job: &v1::JobRef) -> Option<Self> {
        let id = JobId { number: job.number, key: job.key.cast_signed() };
        Some(Self { task: TaskId(job.task_id.parse().ok()?), id })
    }
}

/// The hash of a git commit. It is never empty; a missing commit is `None`.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct CommitId(String);

impl CommitId {
    /// Returns `None` for "", which is how protobuf and some columns represent a missing commit.
    pub fn new(hash: &str) -> Option<Self> {
        (!hash.is_empty()).then(|| Self(hash.into()))
    }

    /// The reverse of `new`.
    pub fn or_empty(commit: Option<&Self>) -> String {
        commit.map(Self::to_string).unwrap_or_default()
    }
}

impl Deref for CommitId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A repository on a forge.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    /// The host of the forge's API. Version 1 of the stored state did not record it.
    pub host: Option<String>,
    /// "owner/name".
    pub path: String,
}

impl Repository {
    /// The repository that a project's settings name. A project without `[forge]` has none.
    pub fn of_project(settings: &Settings, git_url: &str) -> Option<Self> {
        let forge = settings.forge.as_ref()?;
        let host = url::Url::parse(forge.url()).ok()?.host_str().map(String::from);
        Some(Self { host, path: forge.repo(git_url)? })
    }

    /// Compares paths without regard to case, as forges do. A host that was not recorded matches any host.
    pub fn matches(&self, other: &Self) -> bool {
        let hosts = self.host.as_ref().zip(other.host.as_ref());
        self.path.eq_ignore_ascii_case(&other.path) && hosts.is_none_or(|(own, other)| own == other)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.path)?;
        self.host.iter().try_for_each(|host| write!(f, " on {host}"))
    }
}
