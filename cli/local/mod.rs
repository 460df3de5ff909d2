//! The whole system on this machine: Postgres, a server and workers, all kept in one data folder.

pub mod agent;
mod data;
mod interrupts;
mod lock;
mod one_job;
pub mod postgres;
pub mod program;
pub mod sandbox;
pub mod shared;
mod system;

pub use data::{DataFolder, Keeper};
pub use interrupts::Interrupts;
pub use one_job::{OneJob, read_report};
pub use system::{System, SystemConfig};
