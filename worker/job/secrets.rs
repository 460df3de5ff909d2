//! Gathers the secrets that a job could come upon, whichever of its programs they are meant for.

use std::path::PathBuf;

use drover::{limits, text, v1::Source};
use serde_json::Value;

use super::Worker;
use crate::worker::{
    environment::{Environment, credential_in},
    log::Secrets,
};

impl Worker {
    pub(super) fn secrets(&self, source: &Source, logins: Vec<PathBuf>) -> Secrets {
        let mut values: Vec<String> = Environment::whole().secrets().collect();
        for file in
            logins.iter().filter(|path| path.is_file()).filter_map(|path| text::read_file(path, limits::BODY).ok())
        {
            gather(&serde_json::from_str(&file).unwrap_or_default(), &mut values);
        }
        Secrets::new(values.into_iter().chain(credential_in(&source.repo)).chain([self.token.clone()]))
    }
}

/// Collects the strings that a login file has under keys like `accessToken` and `OPENAI_API_KEY`.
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
