//! `token`: creates, lists and revokes the API's tokens.

use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover::{
    convert::{self, word},
    v1,
};

use super::{Globals, schedule};
use crate::{
    api::{all_pages, call},
    output::{self, Table, format},
};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token and print it. It cannot be shown again
    Create {
        name: String,
        /// What it may do
        #[arg(long, value_parser = PossibleValuesParser::new(["admin", "operator", "viewer", "worker"]).map(role_named))]
        role: v1::Role,
        /// How long it works, like 30d. By default for ever
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        /// Limit it to these projects
        #[arg(long = "project", value_name = "NAME", value_delimiter = ',')]
        projects: Vec<String>,
    },
    /// List tokens, without their secrets
    List,
    /// Make a token useless, end its open streams, and pause its schedules
    Revoke { name: String },
}

fn role_named(word: String) -> v1::Role {
    v1::Role::from_str_name(&format!("ROLE_{}", word.to_uppercase())).unwrap_or_default()
}

impl Token {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        match self {
            Self::Create { name, role, expires, projects } => {
                let request =
                    v1::CreateTokenRequest { name, role: role.into(), ttl: expires.map(convert::duration), projects };
                let token = call!(api.tokens.create_token(request)).await?;
                globals.print(&token, &token.secret)
            }
            Self::Revoke { name } => {
                let token = call!(api.tokens.revoke_token(v1::RevokeTokenRequest { name })).await?;
                // An error here is ignored: the caller may have revoked its own token, and the list is only
                // informative.
                let list = async {
                    anyhow::Ok(all_pages!(api.schedules.list_schedules(v1::ListSchedulesRequest::default()).schedules))
                };
                for paused in list.await.unwrap_or_default().iter().filter(|it| it.author == token.name) {
                    output::note(&schedule::paused_notice(paused));
                }
                globals.print(&token, &format!("Revoked token {}", token.name))
            }
            Self::List => {
                let tokens = all_pages!(api.tokens.list_tokens(v1::ListTokensRequest::default()).tokens);
                if globals.json {
                    return output::json_each(&tokens);
                }
                let rows = tokens.into_iter().map(|token| {
                    let role = word(token.role().as_str_name());
                    let [created, expires, revoked] =
                        [token.create_time, token.expire_time, token.revoke_time].map(format::local_time);
                    let projects = if token.projects.is_empty() { "all".into() } else { token.projects.join(", ") };
                    [token.name, role, projects, created, expires, revoked]
                });
                Table::new(["NAME", "ROLE", "PROJECTS", "CREATED", "EXPIRES", "REVOKED"], rows).print_or("No tokens.")
            }
        }
    }
}
