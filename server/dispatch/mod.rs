//! Gives queued tasks to the workers that are connected to this replica, and keeps those workers informed.

mod claims;
mod fleet;
mod placement;
mod seat;
mod session;
mod upkeep;

pub use claims::{Claims, stir_for_ever};
pub use fleet::Fleet;
pub use placement::{load_of, why_queued};
pub use session::{Sessions, parse_job};
pub use upkeep::{reconcile_for_ever, renew_for_ever};
