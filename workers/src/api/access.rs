//! Who may ask.
//!
//! A browser sends a password by itself, and on loopback there may be none. So a request that another site has caused is
//! refused, as is one to loopback under a name that someone else could point there.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ebbway_crds::Secrets;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::reply::Failure;

const MIN_TOKEN_LENGTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Admin,
}

/// Comparing hashes tells nothing of a token by the time that it takes.
pub struct Guard(Vec<([u8; 32], Role)>);

impl Guard {
    pub fn new(spec: &ebbway_crds::Api, secrets: &dyn Secrets, address: SocketAddr) -> Result<Self> {
        let mut tokens = Vec::new();
        for (secret, role) in [(&spec.read_token, Role::Read), (&spec.admin_token, Role::Admin)] {
            let Some(secret) = secret else { continue };
            let token = secrets.read(secret)?;
            ensure!(
                token.trim().len() >= MIN_TOKEN_LENGTH,
                "the token in {}/{} has under {MIN_TOKEN_LENGTH} characters",
                secret.name,
                secret.key
            );
            tokens.push((Sha256::digest(token.trim()).into(), role));
        }
        ensure!(
            !tokens.is_empty() || address.ip().to_canonical().is_loopback(),
            "positions are personal data, so the API listens on {address} only with a token: set `api.adminToken` or `api.readToken`"
        );
        Ok(Self(tokens))
    }

    fn role(&self, headers: &HeaderMap) -> Result<Role, Failure> {
        if self.0.is_empty() {
            let refusal = Failure::new(
                StatusCode::FORBIDDEN,
                "with no token set, the API answers only as `localhost` or a loopback address",
            );
            return if names_loopback(text(headers, "host").unwrap_or_default()) {
                Ok(Role::Admin)
            } else {
                Err(refusal)
            };
        }
        let hash = text(headers, "authorization")
            .and_then(token_in)
            .map(|token| Sha256::digest(token.trim()).into());
        let role = self.0.iter().find(|(known, _)| Some(*known) == hash).map(|(_, role)| *role);
        role.ok_or_else(|| {
            Failure::new(
                StatusCode::UNAUTHORIZED,
                "give a token, as `Authorization: Bearer TOKEN` or as the password",
            )
        })
    }

    fn check(&self, request: &Request) -> Result<Role, Failure> {
        let only_reads = [Method::GET, Method::HEAD].contains(request.method());
        // A link may lead to the console, whose page holds no data.
        if is_of_another_site(request.headers()) && !(only_reads && request.uri().path() == "/") {
            return Err(Failure::new(StatusCode::FORBIDDEN, "pages of other sites may not use the API"));
        }
        match self.role(request.headers())? {
            Role::Read if !only_reads => Err(Failure::new(StatusCode::FORBIDDEN, "this token may only read")),
            role => Ok(role),
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn token_in(authorization: &str) -> Option<String> {
    match authorization.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => Some(token.into()),
        (_, login) => {
            Some(String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?.split_once(':')?.1.into())
        }
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// Browsers name the site only to HTTPS and to loopback. Elsewhere they name the origin of all that could do harm.
fn is_of_another_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, origin) => origin
            .is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != text(headers, "host")),
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    match guard.check(&request) {
        Ok(role) => {
            request.extensions_mut().insert(role);
            next.run(request).await
        }
        Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED => (
            [(header::WWW_AUTHENTICATE, r#"Basic realm="Ebbway: any name, and a token as the password""#)],
            refusal,
        )
            .into_response(),
        Err(refusal) => refusal.into_response(),
    }
}
