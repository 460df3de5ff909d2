//! What released servers have stored as JSON must stay readable. Never edit a released sample: add another.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Call, Refusal, Status, Task};

#[derive(Deserialize, Serialize)]
struct Sample {
    task: Task,
    statuses: Vec<Status>,
    calls: Vec<Call>,
    refusals: Vec<Refusal>,
}

#[test]
fn every_stored_field_is_read_and_written_back() {
    let text = include_str!("first.json");
    let sample: Sample = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(sample).unwrap(), text.parse::<Value>().unwrap());
}
