//! Tracks the agents that this worker does not offer at present, because they are unfit or out of quota. Every cooldown
//! expires, so that the agent is tried again. The protocol calls a cooldown a `Bench`.

use std::{collections::BTreeMap, time::Duration};

use drover::{convert, v1::Bench};
use jiff::Timestamp;

use crate::worker::failure::FailureKind;

const SHORTEST: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(15 * 60);
/// No quota takes longer than this to reset, so a later reset time must have been misread.
const LONGEST_STATED: Duration = Duration::from_secs(8 * 24 * 3600);
/// The key of the cooldown that applies to every job, whatever its agent.
const WHOLE_WORKER: &str = "";

struct Entry {
    reason: String,
    limited: bool,
    until: Timestamp,
    /// The length of the cooldown, which doubles each time that the agent is tried again and fails.
    length: Duration,
}

#[derive(Default)]
pub struct AgentCooldowns(BTreeMap<String, Entry>);

impl AgentCooldowns {
    /// Records how a job ended. Returns whether that started or renewed a cooldown.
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
        let length = match earlier {
            // Concurrent jobs hit the same failure, so it counts only once.
            Some(earlier) if earlier.until > now => earlier.length,
            Some(earlier) => (earlier.length * 2).min(LONGEST),
            None => SHORTEST,
        };
        let after = |span| now.checked_add(span).unwrap_or(now);
        let until = stated.map_or(after(length), |stated| stated.clamp(after(SHORTEST), after(LONGEST_STATED)));
        let until = earlier.map_or(until, |earlier| until.max(earlier.until));
        tracing::warn!(agent = key, %until, "in cooldown: {reason}");
        self.0.insert(key.to_owned(), Entry { reason: reason.to_owned(), limited, until, length });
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

    /// Returns how long it is until the next cooldown expires.
    pub fn next_expiry(&self, now: Timestamp) -> Option<Duration> {
        self.0.values().filter(|entry| entry.until > now).map(|e| e.until.duration_since(now).unsigned_abs()).min()
    }
}

/// Returns a cooldown that blocks every job, for a reason that the caller checks again within `length`.
pub fn of_whole_worker(reason: String, length: Duration) -> Bench {
    let end_time = Timestamp::now().checked_add(length).ok().map(convert::timestamp);
    Bench { agent: WHOLE_WORKER.to_owned(), reason, limited: false, end_time }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    #[test]
    fn an_unfit_agents_cooldown_grows_until_it_succeeds() {
        let (mut cooldowns, mut now) = (AgentCooldowns::default(), 0);
        for length in [1, 2, 4, 8, 15, 15] {
            for _side_by_side in 0..2 {
                assert!(cooldowns.record(Some("claude"), Some(FailureKind::AgentUnfit), "logged out", minute(now)));
            }
            assert_eq!(cooldowns.current(minute(now))[0].end_time, Some(convert::timestamp(minute(now + length))));
            now += length;
            assert_eq!(cooldowns.current(minute(now)), []);
        }
        assert!(!cooldowns.record(Some("claude"), None, "", minute(now)));
        cooldowns.record(Some("claude"), Some(FailureKind::AgentUnfit), "logged out", minute(now));
        assert_eq!(cooldowns.next_expiry(minute(now)), Some(SHORTEST));
    }

    #[test]
    fn a_limited_agents_cooldown_lasts_until_its_reset_and_at_least_a_minute() {
        for (stated, length) in [(100, 90), (5, 1)] {
            let mut cooldowns = AgentCooldowns::default();
            cooldowns.record(Some("claude"), Some(FailureKind::Limited(Some(minute(stated)))), "quota", minute(10));
            assert_eq!(cooldowns.next_expiry(minute(10)), Some(Duration::from_secs(length * 60)));
            assert!(cooldowns.current(minute(10))[0].limited);
        }
    }
}
