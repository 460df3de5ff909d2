//! The dashboard's logins. Each login stands for a token, and is valid only while that token is.

use std::time::Duration;

use diesel::sql_types::{Binary, Double, Text};
use drover::v1;

use super::{Query, Result, Store, statement::Statement, tokens::hash};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum LoginKind {
    Cookie,
    /// A single-use code.
    Code,
}

impl Store {
    pub async fn create_login(&self, secret: &str, kind: LoginKind, token: &str, lifetime: Duration) -> Result<()> {
        let query = Statement::<()>::new(
            "WITH expired AS (DELETE FROM logins WHERE expire_time < now())
             INSERT INTO logins (sha256, kind, token, expire_time) VALUES (?, ?, ?, now() + make_interval(secs => ?))",
        )
        .bind::<Binary, _>(hash(secret))
        .bind::<Text, &str>(kind.into())
        .bind::<Text, _>(token)
        .bind::<Double, _>(lifetime.as_secs_f64());
        query.run(self.call("create_login")).await?;
        Ok(())
    }

    pub async fn token_of_login(&self, secret: &str, kind: LoginKind) -> Result<Option<v1::Token>> {
        let query = Statement::<Text>::new(match kind {
            LoginKind::Cookie => {
                "SELECT token FROM logins WHERE (sha256, kind) = (?, 'cookie') AND expire_time > now()"
            }
            LoginKind::Code => {
                "DELETE FROM logins WHERE (sha256, kind) = (?, 'code') AND expire_time > now() RETURNING token"
            }
        });
        let names: Vec<String> = query.bind::<Binary, _>(hash(secret)).rows(self.call("token_of_login")).await?;
        self.valid_token_by(None, names.first().map(String::as_str)).await
    }

    pub async fn end_login(&self, secret: &str) -> Result<()> {
        let query = Statement::<()>::new("DELETE FROM logins WHERE sha256 = ?").bind::<Binary, _>(hash(secret));
        query.run(self.call("end_login")).await?;
        Ok(())
    }
}
