//! `TokenService`.

use drover::v1::{self, token_service_server::TokenService};
use tonic::{Request, Response};

use super::{Answer, Api, ApiError, input, paging::Page};

/// The prefix lets secret scanners recognise one.
pub fn new_secret() -> String {
    format!("drover_{}", hex::encode(rand::random::<[u8; 24]>()))
}

#[tonic::async_trait]
impl TokenService for Api {
    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Answer<v1::Token> {
        let (name, role) = (input::name("token", &request.get_ref().name)?, request.get_ref().role());
        if role == v1::Role::Unspecified {
            return Err(ApiError::invalid("give the token a role: admin, operator, viewer or worker").into());
        }
        let secret = new_secret();
        let taken = || ApiError::AlreadyExists(format!("a token named '{name}' exists already; choose another name"));
        let token = self.services.store.create_token(name, role, &secret).await?.ok_or_else(taken)?;
        Ok(Response::new(v1::Token { secret, ..token }))
    }

    async fn list_tokens(&self, request: Request<v1::ListTokensRequest>) -> Answer<v1::ListTokensResponse> {
        let page = Page::<String>::new(request.get_ref().page_size, &request.get_ref().page_token)?;
        let mut tokens = self.services.store.tokens(page.after.as_deref().unwrap_or_default(), page.limit()).await?;
        let next_page_token = page.finish(&mut tokens, |token| token.name.clone());
        Ok(Response::new(v1::ListTokensResponse { tokens, next_page_token }))
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Answer<v1::Token> {
        let name = input::name("token", &request.get_ref().name)?;
        let unknown = || ApiError::NotFound(format!("there is no token '{name}'; see `drover token list`"));
        let token = self.services.store.revoke_token(name).await?.ok_or_else(unknown)?;
        self.callers.forget();
        Ok(Response::new(token))
    }
}
