//! Logs a lasting problem when it first appears, and not again on every try.

use std::{fmt::Display, sync::LazyLock};

use quick_cache::sync::Cache;

const REMEMBERED: usize = 10_000;

pub fn warn(problem: impl Display) {
    static LOGGED: LazyLock<Cache<String, ()>> = LazyLock::new(|| Cache::new(REMEMBERED));
    let message = problem.to_string();
    if LOGGED.get(&message).is_none() {
        tracing::warn!("{message}");
        LOGGED.insert(message, ());
    }
}
