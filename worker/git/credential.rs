//! Hands git a borrowed credential through a pipe, so that it is in no URL, file, argument or variable.

use std::{
    io::{self, Write},
    os::fd::AsRawFd,
};

use drover::{mask::Masker, v1::Credential};

use super::{
    GitError, Result,
    command::{Git, Output},
};

/// Any pipe holds this many bytes, so the worker can write them before git reads.
const PIPE_CAPACITY: usize = 4096;

/// Where the credential for one fetch or push comes from.
pub trait CredentialProvider: Sync {
    /// Returns `None` to leave authentication to the worker's own ssh or credential helper.
    fn credential(&self) -> impl Future<Output = Result<Option<Credential>>> + Send;
}

/// `None` provides no credential.
impl<L: CredentialProvider> CredentialProvider for Option<&L> {
    async fn credential(&self) -> Result<Option<Credential>> {
        match self {
            Some(credential_provider) => credential_provider.credential().await,
            None => Ok(None),
        }
    }
}

/// Runs git's `arguments` with a credential that only the origin of `url` is given, and masks it in the output.
pub async fn run_with(git: Git, url: &str, credential: &Credential, arguments: &[&str]) -> Result<Output> {
    let Credential { username, password } = credential;
    let response = format!("username={username}\npassword={password}\n");
    if response.len() > PIPE_CAPACITY || username.chars().chain(password.chars()).any(char::is_control) {
        return Err(GitError::Unusable("the server's credential is too long, or holds a control character".into()));
    }
    let origin = url::Url::parse(url).map(|url| url.origin().ascii_serialization());
    let origin = origin.map_err(|error| GitError::Unusable(format!("the address is not a URL: {error}")))?;
    let (reader, mut writer) = io::pipe()?;
    // LFS may ask more than once, and each call of the helper reads one copy.
    writer.write_all(response.repeat(PIPE_CAPACITY / response.len()).as_bytes())?;
    drop(writer);

    let read = format!(r#"{{ IFS= read -r user && IFS= read -r word; }} </dev/fd/{}"#, reader.as_raw_fd());
    let helper = format!(r#"!answer() {{ test "$1" = get && {read} && printf '%s\n' "$user" "$word"; }}; answer"#);
    // The empty value disables the user's own helpers, which git would ask first and later tell to store the
    // credential.
    let git = git.setting("credential.helper", "").setting(&format!("credential.{origin}.helper"), &helper);
    let mut output = git.env("GIT_ASKPASS", "").inherit(reader.into()).args(arguments).output().await?;
    let masker = Masker::new([password]);
    output.stdout = masker.bytes(&output.stdout);
    output.stderr = masker.text(&output.stderr).into_owned();
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "https://forge.test:8443/ann/shop.git";

    /// Runs `git credential ACTION` for a user whose own helper writes down every call.
    async fn ask(action: &str, question: &str, password: &str) -> Result<Output> {
        let home = tempfile::tempdir().unwrap();
        let (settings, calls) = (home.path().join("settings"), home.path().join("calls"));
        std::fs::write(&settings, format!("[credential]\nhelper = \"!tee {} #\"\n", calls.display())).unwrap();
        let git = Git::new(home.path()).env("GIT_CONFIG_GLOBAL", settings.to_str().unwrap()).input(question.into());
        let credential = Credential { username: "bot".into(), password: password.into() };
        let output = run_with(git, URL, &credential, &["credential", action]).await;
        assert!(!calls.exists(), "the user's own helper was called");
        output
    }

    #[tokio::test]
    async fn only_the_repositorys_origin_is_given_the_credential() {
        let given = ask("fill", &format!("url={URL}\n"), "the-servers-secret").await.unwrap();
        assert!(String::from_utf8_lossy(&given.stdout).contains("username=bot\npassword=[masked]\n"));
        for other in ["https://other.test:8443", "https://forge.test", "http://forge.test:8443"] {
            let refused = ask("fill", &format!("url={other}/ann/shop.git\n"), "the-servers-secret").await.unwrap();
            assert!(refused.stderr.contains("terminal prompts disabled"), "{other}: {}", refused.stderr);
        }
    }

    #[tokio::test]
    async fn a_credential_that_worked_is_not_stored() {
        let used = format!("url={URL}\nusername=bot\npassword=the-servers-secret\n");
        assert!(ask("approve", &used, "the-servers-secret").await.unwrap().succeeded());
    }

    #[tokio::test]
    async fn a_credential_of_several_lines_is_refused() {
        assert!(matches!(ask("fill", "", "one\ntwo").await, Err(GitError::Unusable(_))));
    }
}
