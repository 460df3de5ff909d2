//! Logs in to AWS and Google Cloud with the credentials that those clouds' tools would find for the worker's user.

use http::{HeaderValue, Request, header, request::Parts};
use reqsign_aws_v4 as aws;
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, Error, SignRequest, Signer, StaticEnv, crypto::CryptoProvider};
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_google as google;
use reqsign_http_send_reqwest::ReqwestHttpSend;
use ring::{digest, hmac, signature};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};

use crate::worker::{
    environment::Environment,
    failure::{Failure, FailureKind},
};

/// Claude Code falls back to this region too.
const USUAL_AWS_REGION: &str = "us-east-1";

pub struct Clouds {
    context: Context,
    aws: Signer<aws::Credential>,
    google: Signer<google::Credential>,
}

impl Clouds {
    pub fn new(client: &reqwest::Client, variables: &Environment) -> Self {
        let envs =
            variables.variables().iter().filter_map(|(name, _)| Some((name.clone(), variables.get(name)?.into())));
        let context = Context::new()
            .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: envs.collect() })
            .with_file_read(TokioFileRead)
            .with_command_execute(TokioCommandExecute)
            .with_http_send(ReqwestHttpSend::new(client.clone()))
            .with_crypto(Ring);
        Self {
            aws: Signer::new(context.clone(), aws::DefaultCredentialProvider::new(), bedrock_signer(USUAL_AWS_REGION)),
            google: Signer::new(
                context.clone(),
                google::DefaultCredentialProvider::new(),
                google::RequestSigner::new("aiplatform"),
            ),
            context,
        }
    }

    pub async fn aws_region(&self) -> String {
        aws::SharedConfig::new().resolve_region(&self.context).await.ok().flatten().unwrap_or(USUAL_AWS_REGION.into())
    }

    /// Returns the current AWS credentials as environment variables.
    pub async fn aws_variables(&self) -> Result<Vec<(String, String)>, Failure> {
        let found = self.aws.credential_for(None).await.map_err(no_aws)?;
        let keys = [("AWS_ACCESS_KEY_ID", found.access_key_id), ("AWS_SECRET_ACCESS_KEY", found.secret_access_key)];
        let all = keys.into_iter().chain(found.session_token.map(|token| ("AWS_SESSION_TOKEN", token)));
        Ok(all.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub async fn sign_for_bedrock(&self, head: &mut Parts, body: &[u8], region: &str) -> Result<(), Failure> {
        let digest = hex::encode(digest::digest(&digest::SHA256, body));
        head.headers.extend(
            HeaderValue::try_from(digest).map(|it| (header::HeaderName::from_static("x-amz-content-sha256"), it)),
        );
        let credential = self.aws.credential_for(None).await.map_err(no_aws)?;
        bedrock_signer(region).sign_request(&self.context, head, Some(&credential), None).await.map_err(no_aws)
    }

    pub async fn google_token(&self) -> Result<String, Failure> {
        let (mut head, ()) = Request::new(()).into_parts();
        head.uri = http::Uri::from_static("https://aiplatform.googleapis.com/");
        let remedy = "run `gcloud auth application-default login` there, or set GOOGLE_APPLICATION_CREDENTIALS";
        self.google.sign(&mut head, None).await.map_err(|error| no_login("Google Cloud", &error, remedy))?;
        let sent = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(sent.trim_start_matches("Bearer ").to_owned())
    }
}

fn bedrock_signer(region: &str) -> aws::RequestSigner {
    aws::RequestSigner::new("bedrock", region).with_percent_encoding_mode(aws::PercentEncodingMode::Double)
}

fn no_aws(error: Error) -> Failure {
    no_login("AWS", &error, "run `aws configure` or `aws sso login` there, or set AWS_BEARER_TOKEN_BEDROCK")
}

fn no_login(cloud: &str, error: &Error, remedy: &str) -> Failure {
    FailureKind::AgentUnfit.because(format!("the agent is not logged in to {cloud} on this worker ({error}); {remedy}"))
}

/// Gives the signers the algorithms of `ring`, which TLS already depends on.
#[derive(Debug)]
struct Ring;

fn fixed<const N: usize>(bytes: impl AsRef<[u8]>) -> reqsign_core::Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        fixed(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        fixed(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        fixed(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        fixed(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> reqsign_core::Result<Vec<u8>> {
        let unfit = || Error::credential_invalid("the service account's key is not an RSA key");
        let der = PrivateKeyDer::from_pem_slice(pem).map_err(|_| unfit())?;
        let key = signature::RsaKeyPair::from_pkcs8(der.secret_der()).map_err(|_| unfit())?;
        let mut signed = vec![0; key.public().modulus_len()];
        key.sign(&signature::RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message, &mut signed)
            .map_err(|_| unfit())?;
        Ok(signed)
    }
}
