//! Sets up the server's and the worker's own diagnostics.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, clap::Args)]
pub struct TelemetryArgs {
    /// Which diagnostics to print, such as "debug" or "warn,drover_server=info"
    #[arg(long, env = "DROVER_LOG", default_value = "info", value_name = "FILTER")]
    pub log: String,
}

impl TelemetryArgs {
    /// Sends diagnostics to stderr.
    pub fn init(&self) {
        tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(&self.log))
            .with_writer(io::stderr)
            .with_ansi(io::stderr().is_terminal())
            .with_target(false)
            .init();
    }
}
