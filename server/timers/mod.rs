//! What happens because time passes.

mod expiry;
mod retention;
mod room;
mod schedules;
mod waits;

pub use expiry::expire_for_ever;
pub use retention::{Retention, tidy_for_ever};
pub use room::make_room_for_ever;
pub use schedules::fire_for_ever;
pub use waits::end_waits_for_ever;
