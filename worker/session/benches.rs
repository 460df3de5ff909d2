//! The agents that this worker does not offer at present. Every bench is lifted in time, to try the agent again.

use std::{collections::BTreeMap, time::Duration};

use drover::{convert, v1::Bench};
use jiff::Timestamp;

use crate::worker::failure::FailureKind;

const SHORTEST: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(15 * 60);
/// No quota takes longer to renew, so a later time is a misreading.
const LONGEST_STATED: Duration = Duration::from_secs(8 * 24 * 3600);
/// The key of the bench that keeps every job away.
const WHOLE_WORKER: &str = "";

struct Entry {
    reason: String,
    limited: bool,
    until: Timestamp,
    /// Doubles for as long as the agent fails each time that it is tried.
    rest: Duration,
}

#[derive(Default)]
pub struct Benches(BTreeMap<String, Entry>);

impl Benches {
    /// Notes how a job ended. Answers whether that benched anything.
    pub fn record(&mut self, agent: Option<&str>, failure: Option<FailureKind>, reason: &str, now: Timestamp) -> bool {
        let (key, limited, stated) = match (failure, agent) {
            (Some(FailureKind::Limited(stated)), Some(agent)) => (agent, true, stated),
            (Some(FailureKind::AgentUnfit), Some(agent)) => (agent, false, None),
            (Some(FailureKind::WorkerUnfit), _) => (WHOLE_WORKER, false, None),
            (None, _) => {
                self.0.retain(|key, entry| entry.until > now || (key != WHOLE_WORKER && Some(key.as_str()) != agent));
                return false;
            }
            _ => return false,
        };
        let earlier = self.0.get(key);
        let rest = match earlier {
            // Jobs that ran side by side met the same fault once.
            Some(earlier) if earlier.until > now => earlier.rest,
            Some(earlier) => (earlier.rest * 2).min(LONGEST),
            None => SHORTEST,
        };
        let after = |span| now.checked_add(span).unwrap_or(now);
        let until = stated.map_or(after(rest), |stated| stated.clamp(after(SHORTEST), after(LONGEST_STATED)));
        let until = earlier.map_or(until, |earlier| until.max(earlier.until));
        tracing::warn!(agent = key, %until, "benched: {reason}");
        self.0.insert(key.to_owned(), Entry { reason: reason.to_owned(), limited, until, rest });
        true
    }

    pub fn current(&self, now: Timestamp) -> Vec<Bench> {
        let current = self.0.iter().filter(|(_, entry)| entry.until > now);
        current
            .map(|(agent, entry)| Bench {
                agent: agent.clone(),
                reason: entry.reason.clone(),
                limited: entry.limited,
                end_time: Some(convert::timestamp(entry.until)),
            })
            .collect()
    }

    /// How long until the next bench is lifted.
    pub fn next_lift(&self, now: Timestamp) -> Option<Duration> {
        self.0.values().filter(|entry| entry.until > now).map(|e| e.until.duration_since(now).unsigned_abs()).min()
    }
}

/// Keeps every job away, for a reason that is looked at again within `rest`.
pub fn of_whole_worker(reason: String, rest: Duration) -> Bench {
    let end_time = Timestamp::now().checked_add(rest).ok().map(convert::timestamp);
    Bench { agent: WHOLE_WORKER.to_owned(), reason, limited: false, end_time }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    #[test]
    fn an_unfit_agent_rests_longer_each_time_until_it_succeeds() {
        let (mut benches, mut now) = (Benches::default(), 0);
        for rest in [1, 2, 4, 8, 15, 15] {
            for _side_by_side in 0..2 {
                assert!(benches.record(Some("claude"), Some(FailureKind::AgentUnfit), "logged out", minute(now)));
            }
            assert_eq!(benches.current(minute(now))[0].end_time, Some(convert::timestamp(minute(now + rest))));
            now += rest;
            assert_eq!(benches.current(minute(now)), []);
        }
        assert!(!benches.record(Some("claude"), None, "", minute(now)));
        benches.record(Some("claude"), Some(FailureKind::AgentUnfit), "logged out", minute(now));
        assert_eq!(benches.next_lift(minute(now)), Some(SHORTEST));
    }

    #[test]
    fn a_limited_agent_rests_until_its_reset_and_at_least_a_minute() {
        for (stated, rest) in [(100, 90), (5, 1)] {
            let mut benches = Benches::default();
            benches.record(Some("claude"), Some(FailureKind::Limited(Some(minute(stated)))), "quota", minute(10));
            assert_eq!(benches.next_lift(minute(10)), Some(Duration::from_secs(rest * 60)));
            assert!(benches.current(minute(10))[0].limited);
        }
    }
}
