//! Refuses a replay in which an agent could read the answers, from this machine's files, a forge or a registry.

use std::{collections::BTreeSet, env, path::PathBuf};

use anyhow::{Result, bail, ensure};
use drover::{
    files::expand_home,
    hosts::Host,
    settings::{AgentSettings, Network, Settings},
    toolchains,
};

use super::{Replay, answers::Answers, checker::Checker, config::Config, tasks::PastTask};
use crate::{
    output::format::shell_word,
    repo::{Repo, git},
};

/// The probe is one shell command, whose length the system limits.
const MOST_PROBED_FILES: usize = 200;
const READABLE: &str = "readable: ";

impl Replay<'_> {
    pub async fn require_hidden_answers(&self, repo: &Repo, tasks: &[PastTask]) -> Result<()> {
        let of_base = tasks.iter().flat_map(|task| &task.proof.hosts).filter_map(|host| host.parse().ok());
        let (forges, of_base) = (forge_hosts(repo), Vec::from_iter(of_base));
        for config in self.configs {
            require_closed_network(config, &forges)?;
            if let Some(entry) = reached(&of_base, &config.settings.sandbox.hosts) {
                bail!(
                    "{} lets an agent reach {entry}, from which the base downloads and which may have a later release; \
                     take it out of `sandbox.hosts`, since setup reaches it anyway",
                    config.name
                );
            }
        }
        let (own, installed) = (self.own_files(repo, tasks)?, self.installed_copies(tasks));
        for (nth, Config { name, settings, .. }) in self.configs.iter().enumerate() {
            if self.configs[..nth].iter().any(|earlier| earlier.settings.sandbox == settings.sandbox) {
                continue;
            }
            match self.first_readable(settings, own.iter().chain(&installed), &tasks[0].commit.parent).await? {
                Some(file) if own.contains(&file) => bail!(
                    "with {name}, an agent could read the answers in {}; take its folder out of `sandbox.read` and \
                     `sandbox.write`, or put the repository and --data in your home folder",
                    file.display()
                ),
                Some(file) => bail!(
                    "with {name}, an agent could read an answer in {}, which is among this machine's toolchains; \
                     uninstall that copy of the project, or list its folder in `sandbox.hide`",
                    file.display()
                ),
                None => {}
            }
        }
        Ok(())
    }

    /// Returns the first of `files` that a program can read in the sandbox of `settings`.
    async fn first_readable(
        &self,
        settings: &Settings,
        files: impl Iterator<Item = &PathBuf>,
        base: &str,
    ) -> Result<Option<PathBuf>> {
        let words: Vec<String> = files.map(|file| shell_word(&file.to_string_lossy())).collect();
        // Bubblewrap shows a hidden file as an empty one.
        let probe = format!(
            "for f in {}; do if [ -s \"$f\" ] && (: <\"$f\") 2>/dev/null; then \
             printf '\\n%s%s\\n' '{READABLE}' \"$f\"; exit 1; fi; done",
            words.join(" ")
        );
        let settings = Settings { sandbox: settings.sandbox.clone(), ..Settings::default() };
        let checker = Checker::new(self.data, self.history, &settings, self.sandbox)?;
        let Some(failure) = checker.run_command(base, probe).await? else { return Ok(None) };
        match failure.lines().find_map(|line| line.strip_prefix(READABLE)) {
            Some(file) => Ok(Some(file.into())),
            None => bail!("cannot find out what the sandbox shows: {failure}"),
        }
    }

    /// Lists files of the user's repository, and of the replay's copy of it, that hold the answers.
    fn own_files(&self, repo: &Repo, tasks: &[PastTask]) -> Result<Vec<PathBuf>> {
        let mut files = vec![self.history.path().join("HEAD")];
        if repo.is_local() {
            let git_dir = git(["-C", &repo.location, "rev-parse", "--path-format=absolute", "--git-common-dir"])?;
            files.push(PathBuf::from(git_dir).join("HEAD"));
        }
        if let Some(checkout) = repo.checkout() {
            let changed = BTreeSet::from_iter(tasks.iter().flat_map(|task| &task.commit.files));
            files.extend(changed.into_iter().map(|file| checkout.join(file)).take(MOST_PROBED_FILES));
        }
        Ok(files)
    }

    /// Searches all that every sandbox shows for files with an answer.
    fn installed_copies(&self, tasks: &[PastTask]) -> Vec<PathBuf> {
        let answers = Answers::of(self.history, tasks.iter().map(|task| &task.commit));
        let home = env::home_dir().unwrap_or_default();
        let roots = BTreeSet::from_iter(toolchains::shown(&home).filter_map(|path| path.canonicalize().ok()));
        let is_outermost = |root: &&PathBuf| !root.ancestors().skip(1).any(|above| roots.contains(above));
        let copies = roots.iter().filter(is_outermost).filter(|root| *root != "/sys");
        // Copies that every configuration hides must not use up the probe's room.
        let hides = |config: &Config, file: &PathBuf| {
            config.settings.sandbox.hide.iter().any(|path| file.starts_with(expand_home(path, &home)))
        };
        let mut copies = Vec::from_iter(copies.flat_map(|root| answers.copies_in(root)));
        copies.sort_by_key(|file| self.configs.iter().all(|config| hides(config, file)));
        copies.truncate(MOST_PROBED_FILES);
        copies
    }
}

fn require_closed_network(config: &Config, forges: &[Host]) -> Result<()> {
    let (name, settings) = (&config.name, &config.settings);
    ensure!(
        settings.sandbox.network != Network::Open,
        "{name} opens the network, so an agent could fetch the answers; list what it needs in `sandbox.hosts` instead"
    );
    if let Some(forge) = reached(forges, &settings.sandbox.hosts) {
        bail!("{name} lets an agent reach {forge}, which has the answers; take it out of `sandbox.hosts`");
    }
    let of_phases = settings.phase.values().filter_map(|phase| phase.agent.as_ref());
    let of_races = settings.overrides().filter_map(|chosen| chosen.agent.as_ref());
    let agents =
        of_phases.chain(of_races).chain([&settings.agent]).flat_map(|agent| [Some(agent), agent.fallback.as_deref()]);
    for AgentSettings { mcp, env: variables, .. } in agents.flatten() {
        ensure!(mcp.is_empty(), "{name} loads MCP servers, which could fetch the answers; take `agent.mcp` out");
        for variable in variables {
            let value = env::var(variable).unwrap_or_default();
            if let Some(forge) = forges.iter().find(|forge| !forge.is_loopback() && value.contains(&forge.name)) {
                bail!("{variable} lets an agent reach {forge}, which has the answers; take it out of {name}");
            }
        }
    }
    Ok(())
}

/// Returns the hosts of the repository's own address and of all its remotes.
fn forge_hosts(repo: &Repo) -> Vec<Host> {
    let remotes = repo.is_local().then(|| git(["-C", &repo.location, "config", "--get-regexp", r"^remote\..*url$"]));
    let remotes = remotes.and_then(Result::ok).unwrap_or_default();
    let addresses = remotes.lines().filter_map(|line| Some(line.split_once(' ')?.1)).chain([repo.location.as_str()]);
    let mut hosts: Vec<Host> = addresses.filter_map(host_of).collect();
    // GitHub serves a repository's files from this second domain too.
    if hosts.iter().any(|host| host.name == "github.com") {
        hosts.extend(Host::new("githubusercontent.com", None));
    }
    hosts
}

pub fn host_of(address: &str) -> Option<Host> {
    let Some(url) = url::Url::parse(address).ok().filter(url::Url::has_host) else {
        let (user_and_host, _) = address.split_once(':').filter(|_| !address.contains("://"))?;
        return Host::new(user_and_host.rsplit('@').next()?, None);
    };
    // The loopback has unrelated services on its other ports, such as a model.
    let host = Host::new(url.host_str()?, None)?;
    Some(Host { port: url.port_or_known_default().filter(|_| host.is_loopback()), ..host })
}

/// Returns the first of `entries` that allows a forge or one of its subdomains, such as its API.
fn reached<'a>(forges: &[Host], entries: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let allows = |entry: &Host, forge: &Host| entry.covers(forge) || entry.name.ends_with(&format!(".{}", forge.name));
    entries.into_iter().find(|entry| entry.parse().is_ok_and(|entry| forges.iter().any(|forge| allows(&entry, forge))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reaches_a_forge_by_its_name_a_pattern_or_a_subdomain() {
        let addresses =
            ["git@code.example.com:ann/shop.git", "http://127.0.0.1:3000/ann/shop", "/srv/a:b", "file:///a"];
        let forges: Vec<Host> = addresses.into_iter().filter_map(host_of).collect();
        let reaches = |entry: &str| reached(&forges, [&entry.to_owned()]).is_some();
        assert_eq!(forges.len(), 2);
        assert!(
            ["code.example.com", "*.example.com", "api.code.example.com", "127.0.0.1:3000"].into_iter().all(reaches)
        );
        assert!(!["example.com", "barcode.example.com", "127.0.0.1:11434"].into_iter().any(reaches));
    }
}
