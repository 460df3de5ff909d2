//! The real keys behind a job's dummy keys, and where each comes from.

use std::{process::Stdio, time::Duration};

use drover::{limits, text};
use tokio::{
    process::Command,
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Subscription, clouds::Clouds};
use crate::worker::{
    environment::Environment,
    failure::{Failure, FailureKind},
};

const HELPER_LIMIT: Duration = Duration::from_mins(1);
/// A token that the gateway sends must stay valid this long. A copy given to the agent cannot be renewed, so it needs
/// the longer margin below.
const MARGIN: Duration = Duration::from_mins(5);
const MARGIN_OF_A_COPY: Duration = Duration::from_mins(50);
/// How long the gateway caches a token from a helper or from Google.
const KEPT: Duration = Duration::from_mins(1);

pub struct Key {
    /// The variables in which the agent looks for the key.
    pub variables: Vec<String>,
    pub secret: Secret,
}

pub enum Secret {
    Fixed(String),
    /// A shell command that prints the key.
    Helper(String),
    Subscription(Subscription),
    /// Each call is signed with the credentials that AWS's own programs would find.
    Aws,
    /// A token for Google's application default credentials.
    Google,
}

pub struct Keyring {
    pub client: reqwest::Client,
    pub clouds: Clouds,
    variables: Environment,
    entries: Vec<Entry>,
}

pub struct Entry {
    key: Key,
    dummy: String,
    kept: Mutex<Option<(String, Instant)>>,
}

impl Key {
    pub fn new(variable: &str, secret: Secret) -> Self {
        Self { variables: vec![variable.to_owned()], secret }
    }

    /// The key that `variable` holds now, if it holds one.
    pub fn in_variable(variable: &str, environment: &Environment) -> Option<Self> {
        Some(Self::new(variable, Secret::Fixed(environment.get(variable)?.trim().to_owned())))
    }
}

impl Entry {
    pub fn signs(&self) -> bool {
        matches!(self.key.secret, Secret::Aws)
    }
}

impl Keyring {
    pub fn new(keys: Vec<Key>, client: reqwest::Client, variables: Environment) -> Self {
        let dummy = || format!("drover-job-{}", hex::encode(rand::random::<[u8; 24]>()));
        let entries = keys.into_iter().map(|key| Entry { key, dummy: dummy(), kept: Mutex::default() }).collect();
        Self { clouds: Clouds::new(&client, &variables), client, variables, entries }
    }

    pub fn behind(&self, dummy: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.dummy == dummy)
    }

    pub fn first(&self) -> Option<&Entry> {
        self.entries.first()
    }

    pub async fn try_all(&self) -> Result<(), Failure> {
        for entry in &self.entries {
            self.token(entry).await?;
        }
        Ok(())
    }

    pub fn give_dummies(&self, environment: &mut Environment) {
        for Entry { key, dummy, .. } in &self.entries {
            key.variables.iter().for_each(|name| environment.set(name, dummy));
        }
    }

    /// Puts the real keys into `environment`, and returns their values.
    pub async fn give_real_keys(&self, environment: &mut Environment) -> Result<Vec<String>, Failure> {
        let mut given = Vec::new();
        for entry in &self.entries {
            let token = match &entry.key.secret {
                Secret::Aws => {
                    given.extend(self.clouds.aws_variables().await?);
                    continue;
                }
                Secret::Subscription(login) => {
                    login.token(&self.client, &self.variables, MARGIN_OF_A_COPY, None).await?
                }
                _ => self.token(entry).await?,
            };
            given.extend(entry.key.variables.iter().map(|name| (name.clone(), token.clone())));
        }
        given.iter().for_each(|(name, value)| environment.set(name, value));
        Ok(given.into_iter().map(|(_, value)| value).collect())
    }

    /// Returns the token to send now. The token is empty for a key that signs requests.
    pub async fn token(&self, entry: &Entry) -> Result<String, Failure> {
        self.fetch(entry, None).await
    }

    /// Whether a token other than the one that the provider has `rejected` is available.
    pub async fn has_newer(&self, entry: &Entry, rejected: &str) -> bool {
        self.fetch(entry, Some(rejected)).await.is_ok_and(|token| token != rejected)
    }

    async fn fetch(&self, entry: &Entry, rejected: Option<&str>) -> Result<String, Failure> {
        let mut kept = entry.kept.lock().await;
        if let Some((token, _)) = kept.as_ref().filter(|(token, at)| at.elapsed() < KEPT && Some(&**token) != rejected)
        {
            return Ok(token.clone());
        }
        let token = match &entry.key.secret {
            Secret::Fixed(key) => return Ok(key.clone()),
            // The user's own agent program may renew the login at any time, so the file is read for each call.
            Secret::Subscription(login) => return login.token(&self.client, &self.variables, MARGIN, rejected).await,
            Secret::Aws => return self.clouds.aws_variables().await.map(|_| String::new()),
            Secret::Google => self.clouds.google_token().await?,
            Secret::Helper(command) => {
                let printed = run_for_user(&["sh", "-c", command].map(String::from), &self.variables).await;
                let key =
                    printed.and_then(|key| if key.is_empty() { Err("it printed no key".into()) } else { Ok(key) });
                key.map_err(|why| FailureKind::AgentUnfit.because(format!("the agent's key helper failed: {why}")))?
            }
        };
        Ok(kept.insert((token, Instant::now())).0.clone())
    }
}

/// Runs a command of the worker's user outside the sandbox, and away from any task's files. Returns its stdout.
pub async fn run_for_user(command: &[String], variables: &Environment) -> Result<String, String> {
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]).env_clear().envs(variables.variables().iter().cloned());
    let output = program.current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output();
    let too_slow = |_| format!("it took over {}", humantime::format_duration(HELPER_LIMIT));
    let output = timeout(HELPER_LIMIT, output).await.map_err(too_slow)?.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    Err(format!(
        "{}: {}",
        output.status,
        text::last_lines(String::from_utf8_lossy(&output.stderr).trim(), limits::MESSAGE / 8)
    ))
}
