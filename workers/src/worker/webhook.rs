//! Delivers a webhook's events from its outbox topic, in order for each vehicle, until it takes them.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use ebbway_crds::Secrets;
use ebbway_kafka::{Fetcher, Record};
use ebbway_records::{Fault, Rejection};
use reqwest::{
    Client, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use super::{
    Worker,
    sinks::resume,
    supervisor::{Shift, Supervisor},
};
use crate::service::{Deployment, failure::Backoff};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// These say that the event itself is unwelcome. Any other answer may change, even a 401 or a 404.
const FINAL_ANSWERS: [StatusCode; 4] = [
    StatusCode::BAD_REQUEST,
    StatusCode::CONFLICT,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::UNPROCESSABLE_ENTITY,
];

pub struct Webhook {
    name: String,
    /// Also the name of the group that reads it.
    topic: String,
    /// May be a secret, so no message shows it.
    url: Url,
    client: Client,
    batch: Option<u16>,
}

impl Webhook {
    pub fn all(deployment: &Deployment, secrets: &dyn Secrets) -> Result<Vec<Self>> {
        let webhooks = deployment
            .file
            .manifest
            .topology
            .sinks
            .iter()
            .filter_map(|sink| Some((sink, sink.webhook.as_ref()?)));
        let build = |(sink, spec): (&ebbway_crds::Sink, &ebbway_crds::Webhook)| {
            let url = spec
                .url_from
                .as_ref()
                .map(|secret| secrets.read(secret))
                .transpose()?
                .or(spec.url.clone())
                .unwrap_or_default();
            let url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            let mut headers =
                HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
            if let Some(secret) = &spec.authorization {
                let mut value = HeaderValue::try_from(secrets.read(secret)?)
                    .with_context(|| format!("sink {}: its authorization", sink.name))?;
                value.set_sensitive(true);
                headers.insert(AUTHORIZATION, value);
            }
            // A redirect would turn the post into a get, and the event would count as delivered.
            let client = Client::builder()
                .default_headers(headers)
                .user_agent("ebbway")
                .timeout(TIMEOUT)
                .redirect(Policy::none())
                .build()?;
            let url =
                url.with_context(|| format!("sink {}: its URL is not a valid http or https one", sink.name))?;
            Ok(Self {
                name: sink.name.clone(),
                topic: deployment.outbox(sink),
                url,
                client,
                batch: spec.batch,
            })
        };
        webhooks.map(build).collect()
    }

    pub async fn serve(self, worker: Arc<Worker>, stop: &CancellationToken) -> Result<()> {
        let settings = &worker.deployment.settings;
        let fetcher = Arc::new(Fetcher::start(settings, &self.topic).inspect_err(|_| stop.cancel())?);
        // Its health is no part of the worker's readiness: events are safe while it is down.
        let supervisor =
            Supervisor::join(settings, &self.topic, vec![self.topic.clone()], Arc::default(), stop)?;
        let webhook = Arc::new(self);
        let task = move |shift: Shift| {
            let (webhook, worker, fetcher) = (webhook.clone(), worker.clone(), fetcher.clone());
            async move { webhook.drain(&worker, &fetcher, &shift).await }
        };
        supervisor.run(task).await
    }

    async fn drain(&self, worker: &Worker, fetcher: &Fetcher, shift: &Shift) -> Result<()> {
        let Shift { place, group, stop, .. } = shift;
        let committed = fetcher.committed(place).await?.unwrap_or(0);
        let mut subscription =
            fetcher.subscribe(place, resume(worker, (&self.name, place), committed, false).await?);
        while let Some(chunk) = stop.run_until_cancelled(subscription.next()).await {
            let chunk = chunk?;
            let records: Vec<_> = chunk.records().collect();
            // The next to post is last.
            let mut posts: Vec<_> = records.chunks(self.batch.unwrap_or(1).into()).rev().collect();
            while let Some(events) = posts.pop() {
                let delivery =
                    self.deliver(events, worker, stop).instrument(info_span!("webhook", sink = self.name));
                let Some(answer) = delivery.await else { return Ok(()) };
                match events {
                    _ if answer.is_success() => {}
                    [event] => {
                        let (reason, mut publisher) = (
                            format!("sink {} answered {answer}", self.name),
                            worker.deployment.cluster.publisher(),
                        );
                        let rejection = Rejection::new(
                            &place.to_string(),
                            event.offset as u64,
                            Fault::Undeliverable,
                            reason,
                            event.bytes,
                        );
                        worker.routes.send_rejection(rejection, &mut publisher).await?;
                        publisher.flush().await?;
                    }
                    // One unwelcome event must not take the rest of its batch with it.
                    _ => {
                        posts.extend(events.chunks(events.len().div_ceil(2)).rev());
                        continue;
                    }
                }
                group.commit(place, events[events.len() - 1].offset + 1);
            }
        }
        Ok(())
    }

    /// Returns the final answer, or `None` if told to stop first. A post under way is let finish.
    async fn deliver(
        &self,
        events: &[Record<'_>],
        worker: &Worker,
        stop: &CancellationToken,
    ) -> Option<StatusCode> {
        let mut body = events.iter().map(|event| event.bytes).collect::<Vec<_>>().join(&b',');
        if self.batch.is_some() {
            body = [b"[", &body[..], b"]"].concat();
        }
        let mut backoff = Backoff::new();
        while !stop.is_cancelled() {
            let (error, asked) = match self.client.post(self.url.clone()).body(body.clone()).send().await {
                Ok(answer) if answer.status().is_success() || FINAL_ANSWERS.contains(&answer.status()) => {
                    worker.metrics.count_post(
                        &self.name,
                        if answer.status().is_success() { "delivered" } else { "refused" },
                    );
                    return Some(answer.status());
                }
                Ok(answer) => {
                    let seconds =
                        answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                    (anyhow!("it answered {}", answer.status()), Duration::from_secs(seconds.unwrap_or(0)))
                }
                Err(error) => (error.without_url().into(), Duration::ZERO),
            };
            worker.metrics.count_post(&self.name, "failed");
            warn!("{error:#}; trying again");
            stop.run_until_cancelled(futures::future::join(
                backoff.wait(),
                tokio::time::sleep(asked.min(MAX_RETRY_AFTER)),
            ))
            .await;
        }
        None
    }
}
