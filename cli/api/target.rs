//! Finds the server and the token that a command uses. The local admin token is sent only to the data folder's own
//! server, unless `--data` names the folder.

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
        shared::{Need, SystemHandle},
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
    /// A file that holds the token [default: $DROVER_TOKEN, else $DROVER_TOKEN_FILE, else admin.token in the data
    /// folder]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    tls: TlsArgs,
    #[arg(skip)]
    handle: OnceCell<SystemHandle>,
    #[arg(skip)]
    starts_nothing: bool,
    /// The context to keep using, once this target must no longer follow `drover context use`.
    #[arg(skip)]
    pinned_context: Option<Option<String>>,
}

impl Target {
    pub fn data(&self) -> Result<DataFolder> {
        self.named_data().map_or_else(DataFolder::usual, |path| DataFolder::at(&path))
    }

    /// Returns a target for a command that runs for days. It never starts a local system, which would have no worker
    /// and would keep `up` out of the data folder. It also stays with the context that is current now.
    pub fn without_local_start(&self) -> Result<Self> {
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
            handle: OnceCell::new(),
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

    /// Returns the selected context. Flags override environment variables, which override the current context.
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

    /// Builds a context from the flags, with absolute paths so that it works from any folder.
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

    /// Connects to the server. If none is named and no `up` runs, this starts or joins the data folder's own system,
    /// and keeps it running until `leave`.
    pub async fn connect(&self) -> Result<Api> {
        // DROVER_TOKEN is meant for another server, so it is never sent to a context's server.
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
        let handle = self.handle.get_or_try_init(|| SystemHandle::join(&data, database_url.as_deref(), Need::Server));
        Ok(handle.await?.url().into())
    }

    /// Returns advice for a task that needs a worker, if the local system was started without one.
    pub async fn missing_worker_advice(&self, task: &Task) -> Result<Option<String>> {
        match self.handle.get() {
            Some(handle) if !task.is_settled() && handle.is_idle().await? => {
                let data = self.data()?;
                let (resume, up) = (data.command(&format!("run --resume {}", task.id)), data.command("up"));
                Ok(Some(format!("no worker runs; go on with `{resume}`, or start `{up}`")))
            }
            _ => Ok(None),
        }
    }

    /// Returns the `up` command to suggest, if the local system runs only as long as commands use it.
    pub fn missing_up_command(&self) -> Result<Option<String>> {
        let is_temporary = self.handle.get().is_some_and(|handle| !handle.is_persistent());
        Ok(is_temporary.then(|| self.data()).transpose()?.map(|data| data.command("up")))
    }

    /// Stops what `connect` started, unless another command uses it.
    pub async fn leave(self) -> Result<()> {
        match self.handle.into_inner() {
            Some(handle) => handle.leave().await,
            None => Ok(()),
        }
    }

    /// Reads an environment variable, unless `--context` is given, even if that names the local system.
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
