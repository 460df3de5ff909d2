//! Worktrees, processes, logs and the sandbox.

mod credentials;
mod logs;
mod processes;
mod repositories;
mod sandbox;
mod secrets;
mod worktrees;
