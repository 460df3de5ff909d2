//! The registries and the proxy that the worker's package managers are set to use.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use drover::{hosts::Host, limits, text};
use futures_util::future::join_all;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{process::Command, sync::OnceCell, time::timeout};

use super::named;
use crate::worker::{environment::Environment, sandbox::tools};

const SYSTEM_SETTINGS: [&str; 3] = ["/etc/pip.conf", "/etc/npmrc", "/etc/uv/uv.toml"];
/// Each command prints the registry that its tool would use, even when none is configured.
const REGISTRY_COMMANDS: [&str; 3] = [
    "npm config get registry --no-update-notifier --logs-max=0",
    "go env GOPROXY",
    "COLUMNS=999 pip3 install --help | grep 'Base URL'",
];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Registries {
    /// The registries named in settings files.
    pub configured: Vec<Host>,
    reported: OnceCell<Vec<Host>>,
    /// The proxies that the worker's variables name, and then one that a file of settings names.
    proxies: [Matcher; 2],
}

impl Registries {
    pub fn find(home: &Path) -> Self {
        // Git's settings name forges, which a job must not reach.
        let files = tools::settings(home).filter(|file| !file.ends_with(".gitconfig"));
        let texts = files.chain(SYSTEM_SETTINGS.map(PathBuf::from)).filter(|file| file.is_file());
        let text: String =
            texts.filter_map(|file| Some(text::read_file(&file, limits::SETTINGS).ok()? + "\n")).collect();
        let (configured, proxy) = read_settings(&text);
        let variables = Environment::whole();
        let is_set = |name: &&str| variables.get(name).or(variables.get(&name.to_lowercase())).is_some();
        let proxy = proxy.filter(|_| !named::PROXY_VARIABLES[..3].iter().any(is_set)).unwrap_or_default();
        let direct = variables.get("NO_PROXY").or(variables.get("no_proxy")).unwrap_or_default();
        let proxies = [Matcher::from_env(), Matcher::builder().all(proxy).no(direct).build()];
        Self { configured, reported: OnceCell::new(), proxies }
    }

    /// Returns the registries that the tools report. Asking takes a second, so it is put off until a host would
    /// otherwise be refused.
    pub async fn reported(&self) -> &[Host] {
        self.reported.get_or_init(async || join_all(REGISTRY_COMMANDS.map(ask)).await.concat()).await
    }

    /// The proxy through which the worker reaches `host`.
    pub fn proxy_for(&self, scheme: &str, host: &Host) -> Option<Intercept> {
        let url = format!("{scheme}://{host}").parse().ok().filter(|_| !host.is_loopback())?;
        self.proxies.iter().find_map(|proxies| proxies.intercept(&url))
    }

    /// The addresses of the worker's proxies.
    pub fn proxies(&self) -> Vec<Host> {
        let anywhere = Host { name: "anywhere.invalid".into(), port: None };
        let proxies = ["http", "https"].into_iter().filter_map(|scheme| self.proxy_for(scheme, &anywhere));
        proxies.flat_map(|proxy| named::in_text(&proxy.uri().to_string())).collect()
    }
}

/// Returns the registries, and the URL of a proxy.
fn read_settings(text: &str) -> (Vec<Host>, Option<&str>) {
    let (mut registries, mut proxy) = (Vec::new(), None);
    let is_remark = |line: &str| line.starts_with(['#', ';', '|']) || line.contains("xmlns") || line.contains(".xsd");
    for line in text.lines().map(str::trim).filter(|line| !is_remark(line)) {
        let Some(at) = line.find("http://").or(line.find("https://")) else { continue };
        let key = line[..at].to_lowercase();
        if key.contains("proxy") && !key.contains("goproxy") {
            proxy = proxy.or(line[at..].split(['"', '\'', ' ']).next());
        } else {
            registries.extend(named::in_text(line));
        }
    }
    (registries, proxy)
}

async fn ask(command: &str) -> Vec<Host> {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env_clear().envs(Environment::allowing(&[]).into_variables());
    let output =
        timeout(COMMAND_TIMEOUT, shell.current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let Ok(Ok(output)) = output else { return Vec::new() };
    named::in_text(&String::from_utf8_lossy(&output.stdout))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_proxy_and_a_comment_are_no_registries() {
        let text = "# see https://docs.test\nregistry=https://npm.test/\nproxy = \"http://me:pw@proxy.test:3128\"\n\
                    GOPROXY=https://proxy.go.test,direct\n<settings xmlns=\"http://schema.test/1\">\n<url>http://m.test:81</url>";
        let (registries, proxy) = super::read_settings(text);
        let registries: Vec<String> = registries.iter().map(ToString::to_string).collect();
        assert_eq!(registries, ["npm.test:443", "proxy.go.test:443", "m.test:81"]);
        assert_eq!(proxy, Some("http://me:pw@proxy.test:3128"));
    }
}
