//! Reads what checks print and write, and what a change does to tests. Nothing here starts a program.

mod junit;
mod signs;
mod summaries;
mod test_changes;

pub use junit::Reports;
pub use signs::{cannot_start, fails_to_build};
pub use summaries::Tally;
pub use test_changes::TestChanges;
