//! The directive parser.

#[path = "../server/forge/comment.rs"]
mod comment;
#[path = "../server/forge/hidden.rs"]
mod hidden;
#[path = "../server/forge/laws.rs"]
mod laws;

pub use laws::comment_reading;
