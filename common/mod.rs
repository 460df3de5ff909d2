//! What the server, the worker and the CLI agree on: the API, the file formats and their limits.

pub mod agent_setup;
pub mod artefact;
pub mod checkpoint;
pub mod client;
pub mod convert;
pub mod derived;
pub mod directive;
pub mod files;
pub mod hosts;
pub mod invariants;
pub mod limits;
pub mod mask;
pub mod named_issue;
pub mod paths;
#[cfg(test)]
mod properties;
pub mod references;
pub mod sandbox;
pub mod settings;
pub mod shutdown;
pub mod telemetry;
pub mod text;
pub mod tls;
pub mod toolchains;
pub mod transcript;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The gRPC API, generated from `proto/drover/v1`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("drover.v1");
}

/// The API's encoded `FileDescriptorSet`, with comments.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));

/// The version of the worker's protocol. It rises only when an older peer would do harm.
pub const PROTOCOL: i32 = 1;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Locks a mutex even if a holder has panicked, so that one job's or request's panic does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
