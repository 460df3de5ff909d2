//! Talks with the workers that are connected to this replica, and keeps them and the store in step.

mod queues;
mod renewals;
mod results;
mod session;
mod sync;

pub use queues::QueueScan;
pub use renewals::Renewals;
pub use session::{Admission, SessionError, Sessions};
pub use sync::{DrainRelay, WorkerSync};
