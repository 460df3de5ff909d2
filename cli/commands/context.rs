//! `context`: gives servers names, so that one word picks address, token and certificates.

use anyhow::{Context as _, Result, ensure};
use drover::{text, v1::ListProjectsRequest};
use serde_json::json;

use super::Globals;
use crate::{
    api::call,
    contexts::{Contexts, LOCAL},
    exit::WrongUsage,
    output::{self, Table},
};

#[derive(clap::Subcommand)]
pub enum Context {
    /// Try --server, --token-file and the TLS flags, and keep them under a name
    Add { name: String },
    /// Send commands to this server from now on. `local` is the system of `run` and `up`
    Use { name: String },
    /// List contexts
    List,
    /// Forget a context. Its token stays valid
    Remove { name: String },
}

impl Context {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let mut contexts = Contexts::read()?;
        let remark = match self {
            Self::List => return list(&contexts, globals),
            Self::Add { name } => {
                ensure!(text::is_name(&name), WrongUsage(format!("'{name}' is no name: {}", text::NAME_RULE)));
                ensure!(
                    name != LOCAL,
                    WrongUsage(format!("'{LOCAL}' is this machine's own system; choose another name"))
                );
                let context = globals.target.to_context()?;
                let context = context.ok_or(WrongUsage("give both --server URL and --token-file FILE".into()))?;
                let api = globals.target.connect().await?;
                call!(api.projects.list_projects(ListProjectsRequest { page_size: 1, ..Default::default() })).await?;
                let verb = if contexts.named.insert(name.clone(), context).is_some() { "Replaced" } else { "Added" };
                format!("{verb} context {name}. Pick it with --context {name}, or `drover context use {name}`.")
            }
            Self::Use { name } => {
                contexts.current = contexts.get(&name)?.map(|_| name.clone());
                if std::env::var_os("DROVER_SERVER").is_some_and(|url| !url.is_empty()) {
                    output::warning("DROVER_SERVER is set, and overrides the current context; unset it");
                }
                format!("Commands now go to {name}.")
            }
            Self::Remove { name } => {
                contexts.get(&name)?.context("the local system cannot be removed")?;
                contexts.named.remove(&name);
                contexts.current.take_if(|current| *current == name);
                format!("Removed context {name}. Commands go to {}.", contexts.current.as_deref().unwrap_or(LOCAL))
            }
        };
        contexts.write()?;
        output::note(&remark);
        Ok(())
    }
}

fn list(contexts: &Contexts, globals: &Globals) -> Result<()> {
    let current = contexts.current.as_deref().unwrap_or(LOCAL);
    let named =
        contexts.named.iter().map(|(name, it)| (name.as_str(), it.server.clone(), it.token_file.display().to_string()));
    let mut all = [(LOCAL, String::new(), String::new())].into_iter().chain(named);
    if globals.json {
        return all.try_for_each(|(name, server, file)| {
            let context = json!({"name": name, "current": name == current, "server": server, "tokenFile": file});
            output::raw(output::json_line(&context)?)
        });
    }
    let rows =
        all.map(|(name, server, file)| [name.into(), if name == current { "yes" } else { "" }.into(), server, file]);
    output::raw(Table::new(["NAME", "CURRENT", "SERVER", "TOKEN FILE"], rows).text())
}
