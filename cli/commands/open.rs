//! `open`: the dashboard in a browser, logged in.

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::Result;
use drover::{shutdown::StopSignals, v1::CreateLoginRequest};

use super::Globals;
use crate::{api::call, local::Keeper, output};

#[derive(clap::Args)]
pub struct Open {
    /// The task to show, in place of the board
    id: Option<String>,
    /// Print the link, and start no browser
    #[arg(long)]
    print: bool,
}

impl Open {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let page = match &self.id {
            Some(id) => format!("/tasks/{}", api.task(id).await?.id),
            None => String::new(),
        };
        let code = call!(api.tokens.create_login(CreateLoginRequest {})).await?.code;
        let server = api.url.split(',').next().unwrap_or_default().trim().trim_end_matches('/');
        let scheme = if server.contains("://") { "" } else { "http://" };
        let link = format!("{scheme}{server}/#login={code}{page}");

        let mut signals = StopSignals::listen()?;
        match globals.json {
            true => output::raw(output::json_line(&serde_json::json!({ "url": link }))?)?,
            false => output::line(&link)?,
        }
        if self.print || globals.json || !start_browser(&link) {
            output::note("Open the link in a browser. It logs you in once, within a minute.");
        }
        let system = globals.target.data_behind(&api.url).and_then(|data| data.running());
        // Without an `up`, the server runs only while a command uses it.
        if system.is_some_and(|system| system.keeper != Keeper::Up) {
            output::note("The dashboard stays up until Ctrl-C. To run tasks from it, start `drover up`.");
            signals.next().await;
        }
        Ok(())
    }
}

/// Starts a browser without waiting for it, since its process may run until its window is closed.
fn start_browser(link: &str) -> bool {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = env::var_os("BROWSER").filter(|program| !program.is_empty()).unwrap_or(usual.into());
    Command::new(program).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
}
