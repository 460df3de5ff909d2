//! `token`: callers' credentials.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover::{convert::word, v1};

use super::Globals;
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
    },
    /// List tokens, without their secrets
    List,
    /// Make a token useless
    Revoke { name: String },
}

fn role_named(word: String) -> v1::Role {
    v1::Role::from_str_name(&format!("ROLE_{}", word.to_uppercase())).unwrap_or_default()
}

impl Token {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        match self {
            Self::Create { name, role } => {
                let token = call!(api.tokens.create_token(v1::CreateTokenRequest { name, role: role.into() })).await?;
                globals.print(&token, &token.secret)
            }
            Self::Revoke { name } => {
                let token = call!(api.tokens.revoke_token(v1::RevokeTokenRequest { name })).await?;
                globals.print(&token, &format!("Revoked token {}", token.name))
            }
            Self::List => {
                let tokens = all_pages!(api.tokens.list_tokens(v1::ListTokensRequest::default()).tokens);
                if globals.json {
                    return output::json_each(&tokens);
                }
                let rows = tokens.into_iter().map(|token| {
                    let role = word(token.role().as_str_name());
                    [token.name, role, format::local_time(token.create_time), format::local_time(token.revoke_time)]
                });
                Table::new(["NAME", "ROLE", "CREATED", "REVOKED"], rows).print_or("No tokens.")
            }
        }
    }
}
