//! What happens because time passes.

mod expiry;
mod retention;

pub use expiry::expire_for_ever;
pub use retention::tidy_for_ever;
