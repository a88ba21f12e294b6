//! The console's files, which are built into the binary.

use std::sync::LazyLock;

use axum::{
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use ebbway_console::FILES;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::reply::Failure;

static TAG: LazyLock<String> = LazyLock::new(|| {
    format!("\"{:x}\"", FILES.iter().fold(0, |hash, (_, bytes)| xxh3_64_with_seed(bytes, hash)))
});

pub async fn file(method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let wanted = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((name, bytes)) =
        FILES.iter().find(|(name, _)| *name == wanted && [Method::GET, Method::HEAD].contains(&method))
    else {
        return Failure::new(StatusCode::NOT_FOUND, "there is no such call; /api/v1/openapi.json lists them")
            .into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let own =
        [(header::CONTENT_TYPE, kind), (header::ETAG, &TAG), (header::CACHE_CONTROL, "private, no-cache")];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == *TAG) {
        (StatusCode::NOT_MODIFIED, own).into_response()
    } else {
        (own, *bytes).into_response()
    }
}
