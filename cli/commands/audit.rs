//! `audit`: lists the calls that tokens have made.

use anyhow::Result;
use drover::v1;

use super::Globals;
use crate::{
    api::call,
    output::{self, Table, format},
};

#[derive(clap::Args)]
pub struct Audit {
    /// Only the calls of the token with this name
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// How many to show, newest first
    #[arg(long, default_value_t = 100, value_name = "N")]
    limit: usize,
}

impl Audit {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let page_size = self.limit.clamp(1, drover::limits::PAGE_ROWS) as i32;
        let mut request = v1::ListAuditEntriesRequest {
            token: self.author.unwrap_or_default(),
            page_size,
            page_token: String::new(),
        };
        let mut entries = Vec::new();
        loop {
            let page = call!(api.tokens.list_audit_entries(request.clone())).await?;
            entries.extend(page.entries);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() || entries.len() >= self.limit {
                break;
            }
        }
        entries.truncate(self.limit);
        if globals.json {
            return output::json_each(&entries);
        }
        let row =
            |it: v1::AuditEntry| [format::local_time(it.time), it.token, it.method, it.subject, it.outcome, it.address];
        Table::new(["TIME", "TOKEN", "CALL", "SUBJECT", "OUTCOME", "FROM"], entries.into_iter().map(row))
            .print_or("No calls yet.")
    }
}
