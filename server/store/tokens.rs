//! Tokens. Only their hashes are stored; they are long and random, so a plain hash is enough.

use diesel::{dsl::now, prelude::*};
use drover::{
    convert,
    v1::{self, Role},
};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{Query, Result, Store, schema::tokens};

#[derive(Queryable, Selectable)]
#[diesel(table_name = tokens)]
struct TokenRow {
    name: String,
    role: String,
    projects: Vec<String>,
    create_time: Timestamp,
    expire_time: Option<Timestamp>,
    revoke_time: Option<Timestamp>,
}

impl From<TokenRow> for v1::Token {
    fn from(row: TokenRow) -> Self {
        Self {
            name: row.name,
            role: Role::from_str_name(&format!("ROLE_{}", row.role.to_uppercase())).unwrap_or_default().into(),
            projects: row.projects,
            secret: String::new(),
            create_time: Some(convert::timestamp(row.create_time)),
            expire_time: row.expire_time.map(convert::timestamp),
            revoke_time: row.revoke_time.map(convert::timestamp),
        }
    }
}

pub(super) fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

/// The prefix lets secret scanners recognise a token.
pub fn new_secret() -> String {
    format!("drover_{}", hex::encode(rand::random::<[u8; 24]>()))
}

impl Store {
    /// Returns `None` if the name or the secret is taken.
    pub async fn create_token(&self, token: &v1::Token) -> Result<Option<v1::Token>> {
        let row = (
            tokens::name.eq(&token.name),
            tokens::role.eq(convert::word(token.role().as_str_name())),
            tokens::projects.eq(&token.projects),
            tokens::sha256.eq(hash(&token.secret)),
            tokens::expire_time.eq(token.expire_time.and_then(convert::from_timestamp)),
        );
        let query =
            diesel::insert_into(tokens::table).values(row).on_conflict_do_nothing().returning(TokenRow::as_select());
        Ok(query.rows::<TokenRow>(self.call("create_token")).await?.pop().map(v1::Token::from))
    }

    /// Whether any token has this secret, even a revoked or expired token.
    pub async fn knows_token(&self, secret: &str) -> Result<bool> {
        let known = diesel::dsl::exists(tokens::table.filter(tokens::sha256.eq(hash(secret))));
        Ok(diesel::select(known).row(self.call("knows_token")).await? == Some(true))
    }

    pub async fn valid_token(&self, secret: &str) -> Result<Option<v1::Token>> {
        self.valid_token_by(Some(secret), None).await
    }

    pub(super) async fn valid_token_by(&self, secret: Option<&str>, name: Option<&str>) -> Result<Option<v1::Token>> {
        let is_it = tokens::sha256.nullable().eq(secret.map(hash)).or(tokens::name.nullable().eq(name));
        let is_valid = tokens::revoke_time.is_null().and(tokens::expire_time.is_null().or(tokens::expire_time.gt(now)));
        let query = tokens::table.filter(is_it.and(is_valid)).select(TokenRow::as_select());
        Ok(query.row(self.call("valid_token_by")).await?.map(v1::Token::from))
    }

    /// Those of `names` that are revoked or have expired.
    pub async fn ended_tokens(&self, names: &[String]) -> Result<Vec<String>> {
        let has_ended = tokens::revoke_time.is_not_null().or(tokens::expire_time.le(now));
        let query = tokens::table.filter(tokens::name.eq_any(names).and(has_ended)).select(tokens::name);
        query.rows(self.call("ended_tokens")).await
    }

    pub async fn tokens(&self, after: &str, limit: i64) -> Result<Vec<v1::Token>> {
        let query = tokens::table.filter(tokens::name.gt(after)).order(tokens::name).limit(limit);
        let rows = query.select(TokenRow::as_select()).rows(self.call("tokens")).await?;
        Ok(rows.into_iter().map(v1::Token::from).collect())
    }

    pub async fn revoke_token(&self, name: &str) -> Result<Option<v1::Token>> {
        let call = self.call("revoke_token");
        let valid = tokens::table.find(name).filter(tokens::revoke_time.is_null());
        diesel::update(valid).set(tokens::revoke_time.eq(now)).run(call).await?;
        let token = tokens::table.find(name).select(TokenRow::as_select()).row(call).await?;
        Ok(token.map(v1::Token::from))
    }
}
