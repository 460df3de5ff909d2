//! Drover's readers of outside text, compiled from their own files. Depending on the package would bring gRPC, TLS
//! and git, and would still not reach the modules of its programs.

// Only the readers in these files are called.
#![allow(dead_code, unused_imports)]

extern crate self as drover;

mod agent;
#[path = "../common/artefact/mod.rs"]
mod artefact;
#[path = "../common/directive.rs"]
mod directive;
mod forge;
#[path = "../common/laws.rs"]
mod laws;
#[path = "../common/limits.rs"]
mod limits;
#[path = "../worker/log/lines.rs"]
mod log;
#[path = "../common/mask.rs"]
mod mask;
mod stand_ins;
#[path = "../common/text.rs"]
mod text;

pub use agent::stream_reading;
pub use forge::comment_reading;
pub use laws::{masking, plan_reading};
use stand_ins::{failure, process, v1};
