//! Counts the tokens of a job's model calls as their replies pass, whichever of its processes made them.

use std::sync::Arc;

use http::HeaderMap;
use memchr::memmem;
use tokio::sync::watch;

use super::Headroom;

/// The JSON keys under which Anthropic, OpenAI and Google count tokens, each with whether it adds to the input, the
/// cached input and the output. A key cannot match inside a JSON string, where its quotes would be escaped.
const COUNTS: [(&str, [i64; 3]); 9] = [
    ("\"input_tokens\":", [1, 0, 0]),
    ("\"cache_creation_input_tokens\":", [1, 0, 0]),
    ("\"cache_read_input_tokens\":", [1, 1, 0]),
    ("\"cached_tokens\":", [0, 1, 0]),
    ("\"output_tokens\":", [0, 0, 1]),
    ("\"promptTokenCount\":", [1, 0, 0]),
    ("\"cachedContentTokenCount\":", [0, 1, 0]),
    ("\"candidatesTokenCount\":", [0, 0, 1]),
    ("\"thoughtsTokenCount\":", [0, 0, 1]),
];
/// This many bytes at the end of a chunk are scanned again with the next. No key with its number is as long.
const OVERLAP: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Input tokens, including the cached ones.
    pub input: i64,
    pub cached: i64,
    pub output: i64,
}

pub struct Meter {
    /// The agent's name, as in the API's `Bench` message.
    agent: String,
    headroom: Headroom,
    counted: watch::Sender<Tokens>,
    is_too_much: Box<dyn Fn(Tokens) -> bool + Send + Sync>,
    /// Whether a call was refused because of `is_too_much`.
    has_refused: watch::Sender<bool>,
}

/// Counts the tokens of one reply.
pub(super) struct ReplyCounter {
    meter: Arc<Meter>,
    rest: Vec<u8>,
    /// The highest value seen for each of `COUNTS`, since a stream repeats each count as it grows.
    highest: [u32; COUNTS.len()],
}

impl Meter {
    pub fn new(
        agent: String,
        headroom: Headroom,
        is_too_much: impl Fn(Tokens) -> bool + Send + Sync + 'static,
    ) -> Self {
        let (counted, has_refused) = Default::default();
        Self { agent, headroom, counted, is_too_much: Box::new(is_too_much), has_refused }
    }

    pub fn counted(&self) -> Tokens {
        *self.counted.borrow()
    }

    /// Completes once the agent has tried a call beyond its budget.
    pub async fn spent(&self) {
        let _ = self.has_refused.subscribe().wait_for(|has_refused| *has_refused).await;
    }

    pub fn is_spent(&self) -> bool {
        *self.has_refused.borrow()
    }

    pub(super) fn allows_a_call(&self) -> bool {
        if (self.is_too_much)(self.counted()) {
            self.has_refused.send_replace(true);
        }
        !self.is_spent()
    }

    pub(super) fn read(self: &Arc<Self>, headers: &HeaderMap) -> ReplyCounter {
        self.headroom.note(&self.agent, headers);
        ReplyCounter { meter: self.clone(), rest: Vec::new(), highest: Default::default() }
    }
}

impl ReplyCounter {
    pub fn push(&mut self, chunk: &[u8]) {
        self.rest.extend(chunk);
        for ((key, [input, cached, output]), highest) in COUNTS.into_iter().zip(&mut self.highest) {
            let numbers = memmem::find_iter(&self.rest, key).filter_map(|at| number_at(&self.rest[at + key.len()..]));
            let Some(number) = numbers.max().filter(|number| number > highest) else { continue };
            let more = i64::from(number - std::mem::replace(highest, number));
            self.meter.counted.send_modify(|all| {
                (all.input, all.cached) = (all.input + more * input, all.cached + more * cached);
                all.output += more * output;
            });
        }
        self.rest.drain(..self.rest.len().saturating_sub(OVERLAP));
    }
}

fn number_at(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes.trim_ascii_start().split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_counts_once_however_it_is_cut() {
        let reply = br#"{"usage":{"input_tokens":120,"cache_read_input_tokens": 3000,"output_tokens":1}}
            {"text":"\"input_tokens\":999999","max_output_tokens":7777} {"usage":{"output_tokens":456}}"#;
        for size in 1..reply.len() {
            let meter = Arc::new(Meter::new(String::new(), Headroom::default(), |_| false));
            let mut counter = meter.read(&HeaderMap::new());
            reply.chunks(size).for_each(|chunk| counter.push(chunk));
            assert_eq!(meter.counted(), Tokens { input: 3120, cached: 3000, output: 456 });
        }
    }
}
