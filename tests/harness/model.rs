//! The scripted model that real agent programs talk to. `scripted_model.py` describes its turns.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Cli, Process, Scratch, found, read, source, write};

pub struct Model {
    pub url: String,
    folder: PathBuf,
    _process: Process,
}

impl Model {
    pub async fn start(scratch: &Scratch, name: &str, turns: &[Value]) -> Self {
        let folder = scratch.path(name);
        write(folder.join("turns.json"), serde_json::to_vec(turns).unwrap());
        let mut python = scratch.command("python3");
        let mut process = Process::start(scratch, python.arg(source("tests/harness/scripted_model.py")).arg(&folder));
        let url = format!("http://{}", process.prints("http://").await);
        Self { url, folder, _process: process }
    }

    /// Starts a model that answers as a proxy under the providers' real names, from the folder "providers".
    pub async fn as_providers(scratch: &Scratch, turns: &[Value]) -> Self {
        let hosts = "*.anthropic.com,*.claude.com,chatgpt.com,*.chatgpt.com,*.openai.com,*.googleapis.com,*.eu-west-1.amazonaws.com";
        let (process, url) = serve_as(scratch, "providers", "providers.py", hosts).await;
        scratch.file("providers/turns.json", serde_json::to_vec(turns).unwrap());
        Self { url, folder: scratch.path("providers"), _process: process }
    }

    /// The body of every request so far, as JSON text with one request a line.
    pub fn requests(&self) -> String {
        read(self.folder.join("requests.jsonl"))
    }

    /// The key of each request so far, and its body.
    pub fn keys_and_bodies(&self) -> Vec<(String, String)> {
        let split = |request: Value| (request["key"].as_str().unwrap().to_owned(), request["body"].to_string());
        self.requests().lines().map(|line| split(serde_json::from_str(line).unwrap())).collect()
    }

    /// Awaits the first request that is answered with the nth turn, counting from 1.
    pub async fn request(&self, nth: usize) -> String {
        let is_it = |line: &&str| line.starts_with(&format!("{{\"turn\": {nth},")) && line.ends_with('\n');
        let whole = async || self.requests().split_inclusive('\n').find(is_it).map(String::from);
        found(&format!("the model gets request {nth}"), whole).await
    }
}

/// Starts a harness script on `folder`, which gets a certificate for `hosts` and "ca.pem". Also returns its URL.
pub async fn serve_as(scratch: &Scratch, folder: &str, script: &str, hosts: &str) -> (Process, String) {
    Cli::new(scratch).run(&["certs", "--host", hosts, "--out", &scratch.arg(folder)]).await.ok();
    let mut python = scratch.command("python3");
    let mut process = Process::start(scratch, python.arg("-B").arg(source("tests/harness").join(script)).arg(folder));
    let url = format!("http://{}", process.prints("http://").await);
    (process, url)
}

pub fn says(text: &str) -> Value {
    json!({"text": text})
}

/// A turn that never ends.
pub fn stalls() -> Value {
    json!({"stall": true})
}
