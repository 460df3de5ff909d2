//! Drover as a library: the server, the worker, and the modules that both share with the CLI.

// The server and the worker name the shared modules as the CLI does.
extern crate self as drover;

mod common;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "worker")]
pub mod worker;

pub use common::*;
