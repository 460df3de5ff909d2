//! Worktrees, processes, logs and the sandbox.

mod credentials;
mod logs;
mod network;
mod processes;
mod repositories;
mod sandbox;
mod secrets;
mod worktrees;
