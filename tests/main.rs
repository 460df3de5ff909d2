//! Tests of the real programs, with real Postgres, git and agents. Only the model is scripted.
//!
//! `scripts/test` installs the programs that they need.

mod access;
mod agents;
mod api;
mod backup;
mod bad_input;
mod budgets;
mod campaigns;
mod chaos;
mod cli;
mod conformance;
mod credentials;
mod dashboard;
mod dependencies;
mod deploy;
mod directives;
mod fallback;
mod fleet;
mod forges;
mod harness;
mod leases;
mod local;
mod logs;
mod loops;
mod operations;
mod outcomes;
mod overload;
mod phases;
mod plans;
mod processes;
mod protection;
mod repositories;
mod rounds;
mod sandbox;
mod schedules;
mod secrets;
mod server;
mod worktrees;
