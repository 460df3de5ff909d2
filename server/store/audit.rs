//! The audit trail of API calls.

use diesel::{
    prelude::*,
    sql_types::{Array, Text},
};
use drover::{convert, v1};

use super::{
    Query, Result, Store,
    schema::audit,
    statement::{Statement, column},
};

impl Store {
    pub async fn audit(&self, entries: &[v1::AuditEntry]) -> Result<()> {
        let query = Statement::<()>::new(
            "INSERT INTO audit (token, method, subject, outcome, address) SELECT * FROM unnest(?, ?, ?, ?, ?)",
        )
        .bind::<Array<Text>, _>(column(entries, |entry| &entry.token))
        .bind::<Array<Text>, _>(column(entries, |entry| &entry.method))
        .bind::<Array<Text>, _>(column(entries, |entry| &entry.subject))
        .bind::<Array<Text>, _>(column(entries, |entry| &entry.outcome))
        .bind::<Array<Text>, _>(column(entries, |entry| &entry.address));
        query.run(self.call("audit")).await?;
        Ok(())
    }

    /// Lists entries, newest first.
    pub async fn audit_entries(
        &self,
        token: Option<&str>,
        before: Option<i64>,
        limit: i64,
    ) -> Result<Vec<v1::AuditEntry>> {
        let mut query = audit::table
            .filter(audit::id.lt(before.unwrap_or(i64::MAX)))
            .order(audit::id.desc())
            .limit(limit)
            .into_boxed();
        if let Some(token) = token {
            query = query.filter(audit::token.eq(token));
        }
        let entry = |(id, token, method, subject, outcome, address, time)| v1::AuditEntry {
            id,
            token,
            method,
            subject,
            outcome,
            address,
            time: Some(convert::timestamp(time)),
        };
        Ok(query.rows(self.call("audit_entries")).await?.into_iter().map(entry).collect())
    }
}
