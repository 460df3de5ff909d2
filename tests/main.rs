//! Tests of the real programs, with real Postgres, git and agents. Only the model is scripted.
//!
//! `scripts/test` installs the programs that they need.

mod agents;
mod chaos;
mod cli;
mod dashboard;
mod fleet;
mod forges;
mod harness;
mod layout;
mod operations;
mod pipeline;
mod server;
mod upgrade;
mod wording;
mod worker;
mod workspaces;
