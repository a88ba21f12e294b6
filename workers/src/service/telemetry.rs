//! The log, the Prometheus registry, and OTLP wherever the standard variables name an endpoint.

use anyhow::Result;
use opentelemetry::{
    KeyValue,
    metrics::{Meter, MeterProvider},
    trace::TracerProvider,
};
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tracing_subscriber::prelude::*;

use crate::service;

pub struct Telemetry {
    pub registry: prometheus::Registry,
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
}

fn is_exported(signal: &str) -> bool {
    ["", signal]
        .iter()
        .any(|signal| std::env::var_os(format!("OTEL_EXPORTER_OTLP_{signal}ENDPOINT")).is_some())
}

impl Telemetry {
    /// The exporters block, so call this and `stop` outside the runtime.
    pub fn start(service: &'static str, topology: &str) -> Result<Self> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("ebbway.topology", topology.to_owned()));
        if std::env::var_os("OTEL_SERVICE_NAME").is_none() {
            resource = resource.with_service_name(service);
        }
        let (resource, registry) = (resource.build(), prometheus::Registry::new());
        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .scope_info_enabled(false)
            .build()?;
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped);
        if is_exported("METRICS_") {
            meters = meters.with_periodic_exporter(MetricExporter::builder().with_http().build()?);
        }
        let spans =
            is_exported("TRACES_").then(|| SpanExporter::builder().with_http().build()).transpose()?;
        let tracers = spans.map(|spans| {
            SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build()
        });
        let traces = tracers.as_ref().map(|tracers| {
            tracing_opentelemetry::layer()
                .with_tracer(tracers.tracer("ebbway"))
                .with_filter(service::our_own())
        });
        tracing_subscriber::registry().with(service::log_to_standard_error()).with(traces).try_init()?;
        Ok(Self { registry, meters: meters.build(), tracers })
    }

    pub fn meter(&self) -> Meter {
        self.meters.meter("ebbway")
    }

    /// Sends what is left. A collector that is down is no failure of the worker's.
    pub fn stop(self) {
        _ = self.meters.shutdown();
        _ = self.tracers.map(|tracers| tracers.shutdown());
    }
}
