//! Hides known secrets in text and in streams: plain, JSON-escaped and in base64, also when split across reads.

use std::{borrow::Cow, collections::BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};

/// What stands in a secret's place. It needs no escaping in JSON.
pub const MARK: &str = "[masked]";

/// Shorter values occur in ordinary text, which masking them would ruin.
const SHORTEST_SECRET: usize = 8;

/// Cheap to clone. The default knows no secret.
#[derive(Clone, Default)]
pub struct Masker(Option<AhoCorasick>);

impl Masker {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns: BTreeSet<String> = secrets.into_iter().flat_map(|secret| forms(secret.as_ref().trim())).collect();
        if patterns.is_empty() {
            return Self(None);
        }
        let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        Self(Some(automaton.expect("only gigabytes of patterns overflow the automaton")))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.0 {
            Some(patterns) if patterns.is_match(text) => {
                Cow::Owned(patterns.replace_all(text, &vec![MARK; patterns.patterns_len()]))
            }
            _ => Cow::Borrowed(text),
        }
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_before(bytes, bytes.len()).0
    }

    pub fn stream(&self) -> MaskedStream {
        MaskedStream { masker: self.clone(), held: Vec::new() }
    }

    /// Masks the secrets that begin before `end`. Also answers how much of `bytes` that took.
    fn mask_before(&self, bytes: &[u8], end: usize) -> (Vec<u8>, usize) {
        let mut masked = Vec::with_capacity(end);
        let mut taken = 0;
        let secrets = self.0.iter().flat_map(|patterns| patterns.find_iter(bytes));
        for secret in secrets.take_while(|secret| secret.start() < end) {
            masked.extend_from_slice(&bytes[taken..secret.start()]);
            masked.extend_from_slice(MARK.as_bytes());
            taken = secret.end();
        }
        let end = end.max(taken);
        masked.extend_from_slice(&bytes[taken..end]);
        (masked, end)
    }
}

/// Masks bytes as they arrive. It holds back the end of an unfinished line, and never a finished one.
pub struct MaskedStream {
    masker: Masker,
    held: Vec<u8>,
}

impl MaskedStream {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let longest = self.masker.0.as_ref().map_or(1, AhoCorasick::max_pattern_len);
        let line_start = memchr::memrchr(b'\n', &self.held).map_or(0, |newline| newline + 1);
        let settled = line_start.max(self.held.len().saturating_sub(longest - 1));
        let (masked, taken) = self.masker.mask_before(&self.held, settled);
        self.held.drain(..taken);
        masked
    }

    /// What was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.masker.bytes(&std::mem::take(&mut self.held))
    }
}

/// The ways in which `secret` may be printed. None holds a newline: a secret of several lines is masked line by line.
fn forms(secret: &str) -> Vec<String> {
    if secret.len() < SHORTEST_SECRET {
        return Vec::new();
    }
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET);
    let mut forms: Vec<String> = lines.map(str::to_owned).collect();

    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    forms.extend([escaped.to_owned(), escaped.replace('/', "\\/"), STANDARD.encode(secret)]);

    // Inside longer data the secret begins at one of three offsets. Digits that its neighbours share in are left out.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own_digits = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            forms.push(alphabet.encode(&shifted)[own_digits.clone()].to_owned());
        }
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "sk-\"live\"/0123456789";

    #[test]
    fn plain_escaped_and_encoded_secrets_are_masked() {
        let masker = Masker::new([SECRET]);
        assert_eq!(masker.text(&format!("å {SECRET}!")), "å [masked]!");
        assert_eq!(masker.text(&serde_json::json!({ "key": SECRET }).to_string()), r#"{"key":"[masked]"}"#);
        assert_eq!(masker.text(&STANDARD.encode(SECRET)), MARK);
        for user in ["a:", "ab:", "abc:"] {
            let masked = masker.text(&STANDARD.encode(format!("{user}{SECRET}\n"))).into_owned();
            assert!(masked.contains(MARK) && masked.len() < MARK.len() + 12, "{masked}");
        }
    }

    #[test]
    fn a_stream_is_masked_alike_wherever_it_is_split() {
        let masker = Masker::new([SECRET, &format!("{SECRET}-longer")]);
        let input = format!("a {SECRET}-longer\n{SECRET}{SECRET} sk-\"li\nend {SECRET}");
        for size in 1..=input.len() {
            let mut stream = masker.stream();
            let mut output: Vec<u8> = input.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
            output.extend(stream.finish());
            assert_eq!(String::from_utf8(output).unwrap(), "a [masked]\n[masked][masked] sk-\"li\nend [masked]");
        }
    }

    #[test]
    fn a_finished_line_is_not_held_back() {
        assert_eq!(Masker::new([SECRET]).stream().push(b"one\nsk-"), b"one\n");
    }

    #[test]
    fn each_line_of_a_long_secret_is_masked_and_short_values_are_left() {
        let masker = Masker::new(["first-line\r\nsecond-line\n", "true", ""]);
        assert_eq!(masker.text("true second-line"), "true [masked]");
    }
}
