//! The `drover` command.

mod bad_input;
mod commands;
mod local;
mod plans;
mod terminal;
