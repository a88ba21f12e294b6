//! The API and the console. They are the same in a cluster and in a run, but for their [`Desk`].

mod access;
mod cluster;
mod console;
mod events;
mod fences;
mod pipeline;
mod reply;
mod stream;
mod track;
mod vehicles;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::{Json, Router, extract::DefaultBodyLimit, middleware, routing::get, serve::ListenerExt};
use ebbway_crds::{Manifest, Secrets, Source};
use ebbway_fleet::Edit;
use ebbway_history::History;
use ebbway_jt808::Terminal;
use ebbway_local::managed::Report;
use ebbway_records::canonical_key;
use tokio::{net::TcpListener, sync::broadcast};
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::access::Guard;
pub use self::{
    cluster::{Arguments, serve},
    stream::Feed,
};
use crate::{
    gateway::{Answer, Entry, Order},
    keys,
    service::{book::Book, raise_file_limit},
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// As large as a message to Kafka may be, less its envelope.
const MAX_BODY_BYTES: usize = 16_000_000;

/// The way to whatever runs the topology. Each change is durable by the time that its call returns.
#[async_trait]
pub trait Desk: Send + Sync {
    /// It also waits for the edit to reach the API's [`Book`], so that the next call sees it.
    async fn edit(&self, edit: Edit) -> Result<()>;

    async fn change_roster(&self, entries: Vec<Entry>) -> Result<()>;

    /// Returns the answers to all orders from then on.
    async fn send(&self, order: Order) -> Result<broadcast::Receiver<Answer>>;

    /// The fields of a vehicle in the live view; none if it is not there.
    async fn live(&self, source: &str, key: &str) -> Result<BTreeMap<String, String>>;

    async fn reports(&self) -> Result<Vec<Report>>;
}

pub struct Api {
    pub manifest: Manifest,
    /// The stages whose rows stay when a vehicle is removed.
    pub spared: Vec<String>,
    pub history: History,
    pub book: Arc<Book>,
    pub feed: Arc<Feed>,
    pub desk: Box<dyn Desk>,
}

type State = axum::extract::State<Arc<Api>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Ebbway", description = "Times are RFC 3339, distances metres, durations seconds and speeds km/h."),
    security(("token" = []), ()),
    components(schemas(reply::Problem, track::Format, reply::Datum))
)]
struct Document;

/// An address that is listened on, and who may ask there.
pub struct Porch {
    listener: TcpListener,
    guard: Guard,
}

impl Porch {
    pub async fn open(
        address: SocketAddr,
        manifest: &Manifest,
        secrets: &(dyn Secrets + Sync),
    ) -> Result<Self> {
        let guard = Guard::new(&manifest.topology.api.clone().unwrap_or_default(), secrets, address)?;
        // Its streams alone can take nearly all of the usual 1,024.
        raise_file_limit();
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; `--api` names another address"))?;
        Ok(Self { listener, guard })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/", self.listener.local_addr()?))
    }

    /// It serves in the background.
    pub fn serve(self, api: Api) {
        tokio::spawn(api.feed.clone().keep_up());
        let routes = routes()
            .with_state(Arc::new(api))
            .layer(middleware::from_fn_with_state(Arc::new(self.guard), access::admit));
        let listener = self.listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(
            axum::serve(listener, routes.layer(middleware::map_response(reply::finish))).into_future(),
        );
    }
}

fn routes() -> Router<Arc<Api>> {
    let calls = OpenApiRouter::new()
        .routes(routes!(pipeline::config))
        .routes(routes!(pipeline::pipeline))
        .routes(routes!(vehicles::list, vehicles::enrol))
        .routes(routes!(vehicles::latest, vehicles::remove))
        .routes(routes!(vehicles::command))
        .routes(routes!(track::track))
        .routes(routes!(events::events))
        .routes(routes!(events::trips))
        .routes(routes!(events::results))
        .routes(routes!(fences::list))
        .routes(routes!(fences::get, fences::set, fences::remove))
        .routes(routes!(fences::assign))
        .routes(routes!(stream::stream));
    let (calls, mut document) =
        OpenApiRouter::with_openapi(Document::openapi()).nest("/api/v1", calls).split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    calls
        .route("/api/v1/openapi.json", get(Json(serde_json::json!(document))))
        .fallback(console::file)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

impl Api {
    fn vehicle_sources(&self) -> impl Iterator<Item = &Source> {
        self.manifest.topology.sources.iter().filter(|source| source.position.is_some())
    }

    fn vehicle_key(&self, text: &str) -> String {
        keys::vehicle_key(&self.manifest.topology, text)
    }

    /// One that may be of a sensor or a group is left as it is, unless it has the look of a phone number.
    fn any_key(&self, text: &str) -> String {
        if text.len() == 11 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            self.vehicle_key(text)
        } else {
            canonical_key(text).into()
        }
    }

    fn terminal(&self, key: &str) -> Option<Terminal> {
        self.manifest
            .topology
            .terminals()
            .and(key.parse().ok())
            .filter(|terminal: &Terminal| terminal.to_string() == key)
    }
}
