use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

/// Serves health, readiness, metrics and `more` in the background.
pub async fn serve(
    address: SocketAddr,
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    registry: Registry,
    more: Router,
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; `--listen` names another address"))?;
    tracing::info!("serving health and metrics on {}", listener.local_addr()?);
    let ready = async move || {
        if is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let metrics = async move || match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let routes =
        more.route("/healthz", get("alive\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
