//! Tokens. Only their hashes are stored; they are long and random, so a plain hash is enough.

use diesel::{dsl::now, prelude::*};
use diesel_async::RunQueryDsl;
use drover::{
    convert,
    v1::{self, Role},
};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{Result, Store, schema::tokens};

/// Whose token a call came with.
#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub is_revoked: bool,
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = tokens)]
struct TokenRow {
    name: String,
    role: String,
    create_time: Timestamp,
    revoke_time: Option<Timestamp>,
}

impl From<TokenRow> for v1::Token {
    fn from(row: TokenRow) -> Self {
        Self {
            name: row.name,
            role: Role::from_str_name(&format!("ROLE_{}", row.role.to_uppercase())).unwrap_or_default().into(),
            secret: String::new(),
            create_time: Some(convert::timestamp(row.create_time)),
            revoke_time: row.revoke_time.map(convert::timestamp),
        }
    }
}

impl Store {
    /// Returns nothing if the name or the secret is taken.
    pub async fn create_token(&self, name: &str, role: Role, secret: &str) -> Result<Option<v1::Token>> {
        let role = tokens::role.eq(convert::word(role.as_str_name()));
        let row = (tokens::name.eq(name), role, tokens::sha256.eq(Sha256::digest(secret).to_vec()));
        let query =
            diesel::insert_into(tokens::table).values(row).on_conflict_do_nothing().returning(TokenRow::as_select());
        Ok(query.get_result(&mut self.connection().await?).await.optional()?.map(v1::Token::from))
    }

    pub async fn caller(&self, secret: &str) -> Result<Option<Caller>> {
        let query =
            tokens::table.filter(tokens::sha256.eq(Sha256::digest(secret).to_vec())).select(TokenRow::as_select());
        let token = query.first(&mut self.connection().await?).await.optional()?.map(v1::Token::from);
        Ok(token.map(|token| Caller { role: token.role(), is_revoked: token.revoke_time.is_some(), name: token.name }))
    }

    pub async fn tokens(&self, after: &str, limit: i64) -> Result<Vec<v1::Token>> {
        let query = tokens::table.filter(tokens::name.gt(after)).order(tokens::name).limit(limit);
        let rows = query.select(TokenRow::as_select()).load(&mut self.connection().await?).await?;
        Ok(rows.into_iter().map(v1::Token::from).collect())
    }

    pub async fn revoke_token(&self, name: &str) -> Result<Option<v1::Token>> {
        let mut connection = self.connection().await?;
        let valid = tokens::table.find(name).filter(tokens::revoke_time.is_null());
        diesel::update(valid).set(tokens::revoke_time.eq(now)).execute(&mut connection).await?;
        let token = tokens::table.find(name).select(TokenRow::as_select()).first(&mut connection).await;
        Ok(token.optional()?.map(v1::Token::from))
    }
}
