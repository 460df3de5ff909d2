//! Gathers the secrets that a job could come upon, whichever of its programs they are meant for.

use std::path::Path;

use drover::{limits, text, v1::Source};
use serde_json::Value;

use super::Worker;
use crate::{
    log::Secrets,
    process::{
        environment::{Environment, credential_in},
        sandbox::Login,
    },
};

impl Worker {
    pub(super) fn secrets(&self, source: &Source, logins: Vec<Login>) -> Secrets {
        let read = |path: &Path| path.is_file().then(|| text::read_file(path, limits::BODY).ok()).flatten();
        let mut values: Vec<String> = Environment::whole().secrets().collect();
        for login in logins {
            let files = login.tokens.iter().chain(&login.settings).filter_map(|path| read(path));
            for file in files.chain(login.made.into_iter().map(|(_, content)| content)) {
                gather(&serde_json::from_str(&file).unwrap_or_default(), &mut values);
            }
        }
        Secrets::new(values.into_iter().chain(credential_in(&source.repo)).chain([self.token.clone()]))
    }
}

/// The strings of a login under keys like `accessToken` and `OPENAI_API_KEY`.
fn gather(login: &Value, secrets: &mut Vec<String>) {
    for (key, value) in login.as_object().into_iter().flatten() {
        let key = key.to_lowercase();
        match value.as_str() {
            Some(secret) if ["token", "key", "secret"].iter().any(|end| key.ends_with(end)) => {
                secrets.push(secret.into())
            }
            _ => gather(value, secrets),
        }
    }
}
