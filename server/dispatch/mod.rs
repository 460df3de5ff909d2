//! Talks with the workers that are connected to this replica, and keeps them and the store in step.

mod session;
mod upkeep;

pub use session::{Admission, SessionError, Sessions, parse_job};
pub use upkeep::{reconcile_for_ever, renew_for_ever, stir_for_ever};
