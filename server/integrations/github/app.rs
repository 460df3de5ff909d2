//! Acts as a GitHub App. Every token that it mints is good for one repository only.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::Method;
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::server::integrations::{
    forge::{ForgeError, Result},
    http::rate_limit::Purpose,
    http::{Http, Request},
};

const NEEDED: [(&str, &str); 6] = [
    ("contents", "write"),
    ("issues", "write"),
    ("pull_requests", "write"),
    ("checks", "read"),
    ("statuses", "read"),
    ("actions", "read"),
];
/// GitHub's tokens last an hour.
const TOKEN_USE: Duration = Duration::from_mins(50);
const TOKEN_USE_AFTER_REFUSAL: Duration = Duration::from_secs(10);
const LONGEST_KEY_FILE: usize = 64 << 10;

pub struct App {
    id: String,
    key: RsaKeyPair,
    owner: String,
    name: String,
    /// The cached token, and the time at which to replace it.
    api_token: Mutex<Option<(String, Instant)>>,
}

#[derive(Deserialize)]
struct Installation {
    id: i64,
    permissions: HashMap<String, String>,
}

impl Installation {
    fn grants(&self, permission: &str, level: &str) -> bool {
        self.permissions.get(permission).is_some_and(|granted| granted == level || granted == "write")
    }
}

#[derive(Deserialize)]
struct Minted {
    token: String,
}

impl App {
    /// `key`, the value of `variable`, is PEM text or the path of a PEM file.
    pub fn new(id: &str, variable: &str, key: &str, owner: &str, name: &str) -> Result<Self> {
        let key = read_key(key).map_err(|why| {
            ForgeError::Denied(format!(
                "{variable} {why}; set it to the App's private key as PEM, or to that file's path, and restart"
            ))
        })?;
        Ok(Self { id: id.into(), key, owner: owner.into(), name: name.into(), api_token: Mutex::default() })
    }

    pub async fn login(&self, http: &Http) -> Result<String> {
        #[derive(Deserialize)]
        struct Named {
            slug: String,
        }
        Ok(format!("{}[bot]", self.call::<Named>(http, Request::get(http.url("app", &[]))).await?.slug))
    }

    /// Returns the cached token, or mints another if that token is too old or is the `refused` one.
    pub async fn api_token(&self, http: &Http, refused: Option<&str>) -> Result<String> {
        let mut cached = self.api_token.lock().await;
        match &*cached {
            Some((token, end)) if Instant::now() < *end && Some(token.as_str()) != refused => Ok(token.clone()),
            _ => {
                let token = self.mint(http, &self.installation(http).await?, json!({})).await?;
                *cached = Some((token.clone(), Instant::now() + TOKEN_USE));
                Ok(token)
            }
        }
    }

    pub async fn renew_soon(&self) {
        if let Some((_, end)) = &mut *self.api_token.lock().await {
            *end = (*end).min(Instant::now() + TOKEN_USE_AFTER_REFUSAL);
        }
    }

    pub async fn git_token(&self, http: &Http, may_push: bool) -> Result<String> {
        let (installation, level) = (self.installation(http).await?, if may_push { "write" } else { "read" });
        if !installation.grants("contents", level) {
            return Err(ForgeError::Denied(lack(http, "contents", level)));
        }
        let mut permissions = json!({ "contents": level });
        if may_push && installation.grants("workflows", "write") {
            permissions["workflows"] = "write".into();
        }
        self.mint(http, &installation, json!({ "permissions": permissions })).await
    }

    pub async fn problems(&self, http: &Http) -> Vec<String> {
        match self.installation(http).await {
            Ok(installation) => NEEDED
                .iter()
                .filter(|(permission, level)| !installation.grants(permission, level))
                .map(|(permission, level)| lack(http, permission, level))
                .collect(),
            Err(error) => vec![error.to_string()],
        }
    }

    /// Reads the installation afresh each time, because a grant can change, and installing again changes the id.
    async fn installation(&self, http: &Http) -> Result<Installation> {
        let repo = format!("{}/{}", self.owner, self.name);
        match self.call(http, Request::get(http.url(&format!("repos/{repo}/installation"), &[]))).await {
            Err(ForgeError::NotFound(_)) => Err(ForgeError::Denied(format!(
                "App {} is not installed on {repo}; install it there, or correct forge.app_id and forge.repo",
                self.id
            ))),
            installation => installation,
        }
    }

    async fn mint(&self, http: &Http, installation: &Installation, mut narrowing: Value) -> Result<String> {
        narrowing["repositories"] = json!([self.name]);
        let url = http.url(&format!("app/installations/{}/access_tokens", installation.id), &[]);
        Ok(self.call::<Minted>(http, Request::write(Method::POST, url, narrowing)).await?.token)
    }

    async fn call<T: DeserializeOwned>(&self, http: &Http, request: Request) -> Result<T> {
        http.send(&Request { purpose: Purpose::Credential, ..request }, Some(&self.jwt()?)).await?.json()
    }

    /// Signs a JWT that is valid for ten minutes from a minute ago, which allows for clocks that differ.
    fn jwt(&self) -> Result<String> {
        let now = Timestamp::now().as_second();
        let issuer = self.id.parse::<u64>().map_or_else(|_| json!(self.id), Value::from);
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iat": now - 60, "exp": now + 540, "iss": issuer})];
        let message = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .map_err(|_| ForgeError::Denied("the App's private key cannot sign; generate a new one".into()))?;
        Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

fn lack(http: &Http, permission: &str, level: &str) -> String {
    format!("{} lacks the permission {permission}={level}; grant it, and accept that on the installation", http.holder)
}

/// The error never quotes `value`, which may be a mangled key.
fn read_key(value: &str) -> Result<RsaKeyPair, &'static str> {
    let pem = match value.contains("-----BEGIN") {
        true => value.trim_matches(['"', '\'']).replace("\\r", "").replace("\\n", "\n"),
        false => drover::text::read_file(Path::new(value), LONGEST_KEY_FILE)
            .map_err(|_| "holds neither a key nor the path of a readable file")?,
    };
    let pem = pem.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    };
    key.ok_or("gives no unencrypted RSA key of 2048 to 4096 bits")
}
