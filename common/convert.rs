//! Conversions between the API's types and Rust's.

use std::time::Duration;

use jiff::{
    Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};

pub fn timestamp(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() }
}

pub fn from_timestamp(time: prost_types::Timestamp) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos.clamp(0, 999_999_999)).ok()
}

pub fn duration(span: Duration) -> prost_types::Duration {
    span.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

/// A negative duration counts as zero.
pub fn from_duration(span: prost_types::Duration) -> Duration {
    span.try_into().unwrap_or_default()
}

/// The word for an enum's value in SQL, the CLI and messages: "queued" for `TASK_STATE_QUEUED`.
pub fn word(proto_name: &str) -> String {
    proto_name.rsplit('_').next().unwrap_or_default().to_ascii_lowercase()
}

/// Finds a zone by its IANA name. The system's rules come first, since they are updated more often. Some systems lack
/// old names such as Asia/Calcutta, which browsers still report.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()
}

/// Reads a state from its `word`.
pub fn task_state(word: &str) -> crate::v1::TaskState {
    crate::v1::TaskState::from_str_name(&format!("TASK_STATE_{}", word.to_uppercase())).unwrap_or_default()
}

/// The time from now until `time`, or zero if that has passed.
pub fn time_until(time: jiff::Timestamp) -> std::time::Duration {
    time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
}
