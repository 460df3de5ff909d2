//! The whole system on this machine: Postgres, a server and workers, all kept in one data folder.

pub mod agent;
mod data;
mod lock;
pub mod postgres;
pub mod program;
pub mod sandbox;
pub mod shared;
mod system;

pub use data::{DataFolder, Keeper};
pub use system::{Shape, System};
