//! Sends spans to an OpenTelemetry collector, and carries a trace from one program to another.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::Context;
use http::Uri;
use opentelemetry::{KeyValue, propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Runtime;
use tonic::transport::{ClientTlsConfig, Endpoint};
use tracing::{Level, Metadata, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, Registry, filter::filter_fn};

const HEADER: &str = "traceparent";
/// These spans only label log lines, and are not exported: "session" lasts as long as a connection, and "decide" takes
/// no time.
const UNTRACED_SPANS: [&str; 2] = ["session", "decide"];
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(2);

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Returns a span's W3C `traceparent`. With tracing off it returns "", and never calls `span`.
pub fn traceparent(span: impl FnOnce() -> Span) -> String {
    if !IS_ON.load(Ordering::Relaxed) {
        return String::new();
    }
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span().context(), &mut carrier);
    carrier.remove(HEADER).unwrap_or_default()
}

/// Makes a span that was not yet entered the child of one in another program.
pub fn join_trace(span: &Span, traceparent: &str) {
    if IS_ON.load(Ordering::Relaxed) {
        let carrier = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        // At worst the span begins a trace of its own.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
}

pub(super) fn parse_endpoint(text: &str) -> Result<Uri, &'static str> {
    let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.ok_or("write it like http://127.0.0.1:4317")
}

/// Exports spans with its own threads and a bounded queue, so a slow collector only causes spans to be lost.
pub(super) struct Export {
    provider: SdkTracerProvider,
    runtime: Runtime,
}

impl Export {
    pub fn start(service: &'static str, collector: Uri) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let exporter = {
            let _inside = runtime.enter();
            exporter(collector).context("cannot send traces to --otlp-endpoint")?
        };
        let resource = Resource::builder().with_service_name(service);
        let resource = resource.with_attribute(KeyValue::new("service.version", crate::VERSION)).build();
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        IS_ON.store(true, Ordering::Relaxed);
        Ok(Self { provider, runtime })
    }

    /// Returns the layer that exports spans. Its filter does not depend on `--log`.
    pub fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
        let is_traced = |what: &Metadata| {
            what.target().starts_with("drover")
                && *what.level() <= Level::INFO
                && !UNTRACED_SPANS.contains(&what.name())
        };
        let layer = tracing_opentelemetry::layer().with_tracer(self.provider.tracer("drover"));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false);
        layer.with_filter(filter_fn(is_traced).with_max_level_hint(Level::INFO)).boxed()
    }

    pub fn finish(self) {
        let _ = self.provider.shutdown_with_timeout(LAST_EXPORT_TIMEOUT);
        self.runtime.shutdown_background();
    }
}

fn exporter(collector: Uri) -> anyhow::Result<WarningExporter> {
    let uses_tls = collector.scheme_str() == Some("https");
    let mut endpoint = Endpoint::from(collector).connect_timeout(EXPORT_TIMEOUT).timeout(EXPORT_TIMEOUT);
    if uses_tls {
        crate::tls::provider();
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().with_channel(endpoint.connect_lazy());
    Ok(WarningExporter { exporter: exporter.build()?, is_failing: AtomicBool::new(false) })
}

/// Warns once for each outage of the collector.
#[derive(Debug)]
struct WarningExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for WarningExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        if let (false, Err(error)) = (self.is_failing.swap(outcome.is_err(), Ordering::Relaxed), &outcome) {
            tracing::warn!("spans are lost until the collector takes them; check --otlp-endpoint: {error}");
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
