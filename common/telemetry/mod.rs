//! Sets up the server's and the worker's own diagnostics: lines on stderr, and traces.

mod traces;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

pub use traces::{join_trace, traceparent};
use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::text;

#[derive(Clone, Debug, clap::Args)]
pub struct TelemetryArgs {
    /// Which diagnostics to print, such as "debug" or "warn,drover_server=info"
    #[arg(long, env = "DROVER_LOG", default_value = "info", value_name = "FILTER")]
    log: String,

    /// How to print diagnostics
    #[arg(long, env = "DROVER_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,

    /// Send traces to this OTLP/gRPC collector, like http://127.0.0.1:4317
    #[arg(long, env = "DROVER_OTLP_ENDPOINT", value_name = "URL", value_parser = traces::parse_endpoint)]
    otlp_endpoint: Option<http::Uri>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl TelemetryArgs {
    /// Runs a program's `main` with diagnostics on, reports its error, and sends its last spans.
    pub fn run(&self, service: &'static str, main: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
        let export = self.otlp_endpoint.clone().map(|endpoint| traces::Export::start(service, endpoint)).transpose();
        let lines = fmt::layer().with_writer(io::stderr);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).with_target(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // A filter names a program as `drover_server`, and its module in the library is `drover::server`.
        let filter = EnvFilter::new(self.log.replace("drover_", "drover::"));
        let spans = export.iter().flatten().map(traces::Export::layer);
        let layers: Vec<_> = spans.chain([lines.with_filter(filter).boxed()]).collect();
        tracing_subscriber::registry().with(layers).init();

        let outcome = export.and_then(|export| {
            let outcome = main();
            export.into_iter().for_each(traces::Export::finish);
            outcome
        });
        let Err(error) = outcome else { return ExitCode::SUCCESS };
        let message = text::printable(&format!("{error:#}")).into_owned();
        // The error bypasses the log filter, which might hide why the program ended.
        match self.log_format {
            LogFormat::Text => eprintln!("error: {message}"),
            LogFormat::Json => eprintln!(
                "{}",
                serde_json::json!({"timestamp": jiff::Timestamp::now(), "level": "ERROR", "message": message})
            ),
        }
        ExitCode::FAILURE
    }
}
