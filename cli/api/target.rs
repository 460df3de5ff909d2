//! Finds the server and the token. The local admin token goes to no server but the data folder's own, unless
//! `--data` names the folder.

use std::{env, path::PathBuf};

use anyhow::{Result, bail, ensure};
use drover::{client::TlsArgs, text, v1::Task};
use tokio::sync::OnceCell;

use super::Api;
use crate::{
    contexts::{Context, Contexts},
    local::{
        DataFolder, Keeper,
        postgres::Postgres,
        shared::{Need, Share},
    },
};

const TOKEN_FILE_LIMIT: usize = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// The data folder of `run` and `up` [default: $DROVER_DATA, else ~/.local/share/drover]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's address, or several with commas between them [default: $DROVER_SERVER, else the data folder's own]
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// A server that `drover context add` has named [default: $DROVER_CONTEXT, else that of `drover context use`]
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "server")]
    pub context: Option<String>,
    /// A file that holds the token [default: $DROVER_TOKEN, else $DROVER_TOKEN_FILE, else admin.token in the data folder]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    tls: TlsArgs,
    #[arg(skip)]
    share: OnceCell<Share>,
    #[arg(skip)]
    starts_nothing: bool,
    /// Set once it must no longer follow `drover context use`.
    #[arg(skip)]
    pinned_context: Option<Option<String>>,
}

impl Target {
    pub fn data(&self) -> Result<DataFolder> {
        self.named_data().map_or_else(DataFolder::usual, |path| DataFolder::at(&path))
    }

    /// For a command that lasts for days. A system of its own would have no worker, and keep `up` out of the folder.
    /// It keeps to the context that is current now.
    pub fn starting_nothing(&self) -> Result<Self> {
        let (data, server, context) = (self.data.clone(), self.server.clone(), self.context.clone());
        let pinned_context = Some(Contexts::read()?.current);
        let (token_file, tls) = (self.token_file.clone(), self.tls.clone());
        Ok(Self {
            data,
            server,
            context,
            token_file,
            tls,
            pinned_context,
            share: OnceCell::new(),
            starts_nothing: true,
        })
    }

    fn current_context(&self) -> Result<Option<String>> {
        match &self.pinned_context {
            Some(pinned) => Ok(pinned.clone()),
            None => Ok(Contexts::read()?.current),
        }
    }

    fn named_data(&self) -> Option<PathBuf> {
        self.data.clone().or_else(|| env::var_os("DROVER_DATA").filter(|path| !path.is_empty()).map(PathBuf::from))
    }

    pub fn named_server(&self) -> Option<String> {
        self.server.clone().or_else(|| self.variable("DROVER_SERVER"))
    }

    /// Flags go before variables, and those before the current context.
    pub fn named_context(&self) -> Result<Option<Context>> {
        let is_overruled = self.server.is_some() || self.data.is_some() || variable("DROVER_SERVER").is_some();
        let name = match (&self.context, variable("DROVER_CONTEXT")) {
            (Some(name), _) => name.clone(),
            (None, _) if is_overruled => return Ok(None),
            (None, Some(name)) => name,
            (None, None) if self.named_data().is_some() => return Ok(None),
            (None, None) => match self.current_context()? {
                Some(name) => name,
                None => return Ok(None),
            },
        };
        Ok(Contexts::read()?.get(&name)?.cloned())
    }

    /// What the flags say, with paths that hold in any folder.
    pub fn to_context(&self) -> Result<Option<Context>> {
        let (Some(server), Some(token_file)) = (self.server.clone(), self.token_file.clone()) else { return Ok(None) };
        let mut context = Context { server, token_file, tls: self.tls.clone() };
        for file in context.tls.files_mut().chain([&mut context.token_file]) {
            *file = std::path::absolute(&*file)?;
        }
        Ok(Some(context))
    }

    /// The data folder, if the server at `url` is the one that runs from it.
    pub fn data_behind(&self, url: &str) -> Option<DataFolder> {
        self.data().ok().filter(|data| data.running().is_some_and(|system| system.url == url.trim_end_matches('/')))
    }

    /// With no server named and no `up`, it holds the data folder's own system until `leave`.
    pub async fn connect(&self) -> Result<Api> {
        // DROVER_TOKEN is meant for another server, and so goes to no context's.
        if let Some(context) = self.named_context()? {
            let token = text::read_file(self.token_file.as_ref().unwrap_or(&context.token_file), TOKEN_FILE_LIMIT)?;
            return Api::connect(&context.server, &token, if self.tls.is_given() { &self.tls } else { &context.tls })
                .await;
        }
        let (url, tls) = match self.named_server() {
            Some(url) => (url, self.tls.clone()),
            None => (self.local_url().await?, TlsArgs::default()),
        };
        Api::connect(&url, &self.token(&url)?, &tls).await
    }

    async fn local_url(&self) -> Result<String> {
        let data = self.data()?;
        if let Some(system) = data.running().filter(|system| system.keeper == Keeper::Up) {
            return Ok(system.url);
        }
        ensure!(!self.starts_nothing, "no `up` runs from {data}; start it with `{}`", data.command("up"));
        let database_url = variable("DROVER_DATABASE_URL").filter(|_| !data.is_owned());
        let has_database = data.admin_token().is_ok() && (database_url.is_some() || Postgres::exists_in(&data));
        ensure!(
            has_database || data.is_owned(),
            "no server runs from {data}; start one with `{}`, or set DROVER_SERVER",
            data.command("up")
        );
        let share = self.share.get_or_try_init(|| Share::join(&data, database_url.as_deref(), Need::Server));
        Ok(share.await?.url().into())
    }

    /// What to do about a task that needs a worker, if the system was started without one.
    pub async fn lack_of_worker(&self, task: &Task) -> Result<Option<String>> {
        match self.share.get() {
            Some(share) if !task.is_settled() && share.is_idle().await? => {
                let data = self.data()?;
                let (resume, up) = (data.command(&format!("run --resume {}", task.id)), data.command("up"));
                Ok(Some(format!("no worker runs; go on with `{resume}`, or start `{up}`")))
            }
            _ => Ok(None),
        }
    }

    /// The command that keeps the system running, if this one has started it only for the moment.
    pub fn lack_of_up(&self) -> Result<Option<String>> {
        let is_passing = self.share.get().is_some_and(|share| !share.is_lasting());
        Ok(is_passing.then(|| self.data()).transpose()?.map(|data| data.command("up")))
    }

    /// Stops what `connect` started, unless another command uses it.
    pub async fn leave(self) -> Result<()> {
        match self.share.into_inner() {
            Some(share) => share.leave().await,
            None => Ok(()),
        }
    }

    /// `--context` sets these aside, also when it names the local system.
    fn variable(&self, name: &str) -> Option<String> {
        variable(name).filter(|_| self.context.is_none())
    }

    fn token(&self, url: &str) -> Result<String> {
        if let Some(file) = &self.token_file {
            return Ok(text::read_file(file, TOKEN_FILE_LIMIT)?);
        }
        if let Some(token) = self.variable("DROVER_TOKEN") {
            return Ok(token);
        }
        if let Some(file) = self.variable("DROVER_TOKEN_FILE") {
            return Ok(text::read_file(file.as_ref(), TOKEN_FILE_LIMIT)?);
        }
        if self.data.is_none() && self.data_behind(url).is_none() {
            bail!(
                "no token for {url}; set DROVER_TOKEN, or give --token-file, or the server's --data, which holds admin.token"
            );
        }
        self.data()?.admin_token().map_err(|error| anyhow::anyhow!("no token for {url}: {error}; set DROVER_TOKEN"))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
