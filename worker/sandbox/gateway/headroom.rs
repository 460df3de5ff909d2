//! Tracks what is left of each agent's quotas, from the headers of its provider's latest replies.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use drover::{convert, limits, lock, v1};
use http::HeaderMap;
use jiff::Timestamp;

/// Clones share one set of quotas.
#[derive(Clone, Default)]
pub struct Headroom(Arc<Mutex<BTreeMap<(String, String), v1::Headroom>>>);

impl Headroom {
    pub(super) fn note(&self, agent: &str, headers: &HeaderMap) {
        let mut known = lock(&self.0);
        for (quota, left) in headers.keys().filter_map(|name| share_left(name.as_str(), headers)) {
            let key = (agent.to_owned(), quota.to_owned());
            if quota.len() <= limits::NAME && (known.len() < limits::QUOTAS || known.contains_key(&key)) {
                let (percent_left, seen_time) = ((left * 100.0).round().clamp(0.0, 100.0) as i32, Timestamp::now());
                let (agent, quota) = key.clone();
                known.insert(
                    key,
                    v1::Headroom { agent, quota, percent_left, seen_time: Some(convert::timestamp(seen_time)) },
                );
            }
        }
    }

    pub fn all(&self) -> Vec<v1::Headroom> {
        lock(&self.0).values().cloned().collect()
    }
}

/// Returns the quota that the header `name` describes, and the share of it that is left, from 0 to 1.
fn share_left<'a>(name: &'a str, headers: &HeaderMap) -> Option<(&'a str, f64)> {
    let between = |start: &str, end: &str| name.strip_prefix(start)?.strip_suffix(end);
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
    let (quota, left) = if let Some(quota) = between("anthropic-ratelimit-unified-", "-utilization") {
        (quota, 1.0 - number(name)?)
    } else if let Some(quota) = between("x-codex-", "-used-percent") {
        (quota, 1.0 - number(name)? / 100.0)
    } else {
        let quota = between("anthropic-ratelimit-", "-remaining").or(between("x-ratelimit-remaining-", ""))?;
        (quota, number(name)? / number(&name.replace("remaining", "limit"))?)
    };
    left.is_finite().then_some((quota, left))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_providers_headers_are_read_and_nonsense_is_not() {
        let headers = "anthropic-ratelimit-unified-5h-utilization=0.21 x-codex-primary-used-percent=140 \
                       anthropic-ratelimit-tokens-remaining=5 anthropic-ratelimit-tokens-limit=20 \
                       x-ratelimit-remaining-requests=9 x-ratelimit-limit-requests=10 \
                       x-ratelimit-remaining-none=0 x-ratelimit-limit-none=0 x-codex-other-used-percent=much";
        let pairs = headers.split_whitespace().filter_map(|pair| pair.split_once('='));
        let headroom = Headroom::default();
        headroom.note("a", &pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect());
        let read: Vec<_> = headroom.all().iter().map(|it| format!("{} {}", it.quota, it.percent_left)).collect();
        assert_eq!(read, ["5h 79", "primary 0", "requests 90", "tokens 25"]);
    }
}
