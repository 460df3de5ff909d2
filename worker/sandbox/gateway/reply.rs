//! Reads the model's name and the token counts from a reply as it passes, without holding the reply.

use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;
use serde_json::Value;

use super::Tokens;

/// The JSON keys under which Anthropic, OpenAI and Google count tokens. A key cannot match inside a JSON string, where
/// its quotes would be escaped.
const COUNTS: [&str; 10] = [
    "\"input_tokens\":",
    "\"promptTokenCount\":",
    "\"cache_creation_input_tokens\":",
    "\"ephemeral_1h_input_tokens\":",
    "\"cache_read_input_tokens\":",
    "\"cached_tokens\":",
    "\"cachedContentTokenCount\":",
    "\"output_tokens\":",
    "\"candidatesTokenCount\":",
    "\"thoughtsTokenCount\":",
];
const MODEL: &str = "\"model\":";
/// This many bytes at the end of a chunk are scanned again with the next. No key with its value is as long.
const OVERLAP: usize = 160;
const AWS_EVENT_STREAM: &str = "application/vnd.amazon.eventstream";
/// AWS documents this limit on an event's payload. A longer event means that the stream is damaged.
const LARGEST_AWS_EVENT: usize = 25 << 20;

#[derive(Default)]
pub(super) struct Reply {
    /// The start of an event that is not whole yet, if the reply is one of Bedrock's binary streams.
    aws_event: Option<Vec<u8>>,
    rest: Vec<u8>,
    model: Option<String>,
    /// The highest value seen for each of `COUNTS`, since a stream repeats each count as it grows.
    highest: [u32; COUNTS.len()],
}

impl Reply {
    pub fn new(content_type: &str) -> Self {
        Self { aws_event: content_type.starts_with(AWS_EVENT_STREAM).then(Vec::new), ..Self::default() }
    }

    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or_default()
    }

    pub fn tokens(&self) -> Tokens {
        // Anthropic counts the cache's tokens beside its input. OpenAI and Google count them within theirs.
        let [input, prompt, cache_writes, hour_cache_writes, beside, within, within_prompt, output, answer, thoughts] =
            self.highest.map(i64::from);
        Tokens {
            input: input + prompt + cache_writes + beside,
            cached: beside + within + within_prompt,
            cache_writes,
            hour_cache_writes,
            output: output + answer + thoughts,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let Some(mut pending) = self.aws_event.take() else { return self.scan(chunk) };
        pending.extend(chunk);
        // An event starts with its own length and that of its headers. Both its start and its end have a checksum.
        while let [Some(length), Some(headers)] = [0, 4].map(|at| length_at(&pending, at)) {
            if !(headers + 16..=LARGEST_AWS_EVENT).contains(&length) {
                return;
            }
            let Some(event) = pending.get(..length) else { break };
            self.scan(&json_in_aws_payload(&event[12 + headers..length - 4]).unwrap_or_default());
            pending.drain(..length);
        }
        self.aws_event = Some(pending);
    }

    fn scan(&mut self, json: &[u8]) {
        self.rest.extend(json);
        for (key, highest) in COUNTS.into_iter().zip(&mut self.highest) {
            let numbers = memmem::find_iter(&self.rest, key).filter_map(|at| number_at(&self.rest[at + key.len()..]));
            *highest = numbers.fold(*highest, u32::max);
        }
        // Only the first name counts, since a later one may be in a tool call that the model wrote.
        if self.model.is_none() {
            self.model = memmem::find(&self.rest, MODEL.as_bytes())
                .and_then(|at| serde_json::Deserializer::from_slice(&self.rest[at + MODEL.len()..]).into_iter().next())
                .and_then(Result::ok);
        }
        self.rest.drain(..self.rest.len().saturating_sub(OVERLAP));
    }
}

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn json_in_aws_payload(payload: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(serde_json::from_slice::<Value>(payload).ok()?["bytes"].as_str()?).ok()
}

fn number_at(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes.trim_ascii_start().split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENTS: [&str; 3] = [
        r#"{"model": "claude-x","usage":{"input_tokens":120,"cache_read_input_tokens": 3000,"output_tokens":1}}"#,
        r#"{"text":"\"input_tokens\":999999","max_output_tokens":7777,"input":{"model":"haiku"}}"#,
        r#"{"usage":{"output_tokens":456}}"#,
    ];

    fn aws_event(json: &str) -> Vec<u8> {
        let payload = format!(r#"{{"bytes":"{}"}}"#, BASE64_STANDARD.encode(json));
        let lengths = [payload.len() as u32 + 16 + 3, 3].map(u32::to_be_bytes).concat();
        [&lengths[..], b"crc.", b"hdr", payload.as_bytes(), b"crc."].concat()
    }

    #[test]
    fn a_reply_counts_once_however_it_is_cut() {
        let streams = [("", EVENTS.concat().into_bytes()), (AWS_EVENT_STREAM, EVENTS.map(aws_event).concat())];
        for (content_type, bytes) in streams {
            for size in 1..bytes.len() {
                let mut reply = Reply::new(content_type);
                bytes.chunks(size).for_each(|chunk| reply.push(chunk));
                assert_eq!(reply.tokens(), Tokens { input: 3120, cached: 3000, output: 456, ..Tokens::default() });
                assert_eq!(reply.model(), "claude-x");
            }
        }
    }
}
