//! Runs the real programs against real Postgres and git, each test in a world of its own.
//!
//! Most tests begin with `World::start`, script its agent, submit a task and await a state.

mod agent;
mod cli;
mod container;
mod fake_worker;
pub mod forge;
mod link;
mod model;
mod postgres;
mod process;
pub mod programs;
mod repo;
mod scratch;
mod server;
mod task;
mod wait;
mod worker;
mod world;

pub use agent::Agent;
pub use cli::Cli;
pub use container::as_in_a_container;
pub use fake_worker::{FakeWorker, success};
pub use link::{Link, LinkState, Replicas};
pub use model::{Model, says, serve_as, stalls};
pub use postgres::{Database, Postgres};
pub use process::{NOBODY, Output, Process, Signal, is_alive};
pub use repo::Repo;
pub use scratch::{Scratch, as_people_save_it, read, write};
pub use server::{Api, Server, variables};
pub use task::{TaskHandle, phases_in};
pub use wait::{eventually, found, within_patience};
pub use worker::Worker;
pub use world::{IMPLEMENT_ONLY, QUICK, SANDBOX_MODES, SANDBOXES, World};

/// A PNG of one black pixel.
pub const PICTURE: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9bU\
    \0\0\0\x0aIDATx\x9cc\x60\0\0\0\x02\0\x01H\xaf\xa4q\0\0\0\0IEND\xaeB\x60\x82";

/// Asserts that `text` holds each of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{}", drover::text::cut(text, 8000));
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{}", drover::text::cut(text, 8000));
}

/// Asserts that a call was refused with this code and reason, and gives the message.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(answer: Result<T, tonic::Status>, code: tonic::Code, reason: &str) -> String {
    let status = answer.expect_err("the call should be refused");
    assert_eq!((status.code(), drover::client::reason(&status).as_str()), (code, reason), "{}", status.message());
    status.message().to_owned()
}

/// A path in this repository.
pub fn source(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
