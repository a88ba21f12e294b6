//! The other end of webhooks and of OTLP.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use tokio::{net::TcpListener, runtime::Runtime};

#[derive(Clone)]
pub struct Post {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Receiver {
    accepted: Arc<Mutex<Vec<Post>>>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start(
        port: u16,
        answer: impl Fn(&Post) -> StatusCode + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let (runtime, accepted) = (Runtime::new()?, Arc::<Mutex<Vec<Post>>>::default());
        let posts = accepted.clone();
        let handle = async move |uri: Uri, headers, body| {
            let post = Post { path: uri.path().into(), headers, body };
            let status = answer(&post);
            posts.lock().unwrap().extend(status.is_success().then_some(post));
            status
        };
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port)))?;
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Ok(Self { accepted, _runtime: runtime })
    }

    pub fn accepted(&self) -> Vec<Post> {
        self.accepted.lock().unwrap().clone()
    }
}
