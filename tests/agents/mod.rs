//! Real agent programs, against a scripted model.

mod conformance;
mod conversations;
mod fallback;
mod gateway;
mod logins;
mod programs;
mod setup;
