use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use ebbway_local::managed::REPORT_PATH;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use super::{metrics::Metrics, supervisor::Readiness};

/// Serves health, readiness, metrics and the autotuner's report in the background.
pub async fn serve(
    address: SocketAddr,
    readiness: Arc<Readiness>,
    registry: Registry,
    metrics: Arc<Metrics>,
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; `--listen` names another address"))?;
    tracing::info!("serving health and metrics on {}", listener.local_addr()?);
    let ready = async move || {
        if readiness.is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let report =
        async move || ([(CONTENT_TYPE, "application/json")], serde_json::json!(metrics.report()).to_string());
    let metrics = async move || match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let routes = Router::new()
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route(REPORT_PATH, get(report));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
