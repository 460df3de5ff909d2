//! What happens because time passes.

mod expiry;
mod retention;
mod schedules;
mod waits;

pub use expiry::Expiry;
pub use retention::{Cleanup, Retention};
pub use schedules::Schedules;
pub use waits::Waits;
