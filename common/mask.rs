//! Hides known secrets in text and in streams: plain, escaped for JSON or a URL, and in base64, also when split across
//! reads.

use std::{borrow::Cow, collections::BTreeSet};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};

/// The text that replaces a secret. It needs no escaping in JSON.
pub const MARK: &str = "[masked]";

/// Shorter values occur in ordinary text, which masking them would ruin.
const SHORTEST_SECRET: usize = 8;

/// Up to this many bytes of patterns get the fastest automaton, which takes 512 times their size.
const FAST_PATTERNS: usize = 128 * 1024;

/// Base64 is also matched in pieces of about this many digits, since it may be wrapped onto a new line anywhere.
const PIECE: usize = 24;

/// Masks a fixed set of secrets. It is cheap to clone, and the default masks nothing.
#[derive(Clone, Default)]
pub struct Masker(Option<AhoCorasick>);

impl Masker {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns: BTreeSet<String> = secrets.into_iter().flat_map(|secret| forms(secret.as_ref().trim())).collect();
        if patterns.is_empty() {
            return Self(None);
        }
        let kind = (patterns.iter().map(String::len).sum::<usize>() <= FAST_PATTERNS).then_some(AhoCorasickKind::DFA);
        let automaton = AhoCorasick::builder().kind(kind).match_kind(MatchKind::LeftmostLongest).build(patterns);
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

    /// Returns an id for each form of a secret that `bytes` contains.
    pub fn found(&self, bytes: &[u8]) -> BTreeSet<usize> {
        self.0.iter().flat_map(|patterns| patterns.find_iter(bytes)).map(|found| found.pattern().as_usize()).collect()
    }

    pub fn stream(&self) -> MaskedStream {
        MaskedStream { masker: self.clone(), held: Vec::new() }
    }

    /// Masks the secrets that begin before `end`. Also returns how much of `bytes` was consumed.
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

    /// Masks and returns the bytes that were held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.masker.bytes(&std::mem::take(&mut self.held))
    }
}

/// The ways in which `secret` may be printed. None holds a newline: a secret of several lines is masked line by line.
fn forms(secret: &str) -> Vec<String> {
    if secret.len() < SHORTEST_SECRET {
        return Vec::new();
    }
    // PEM's BEGIN and END lines are the same for every key, so they are not masked.
    let is_armour = |line: &str| line.starts_with("-----") && line != secret;
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET && !is_armour(line));
    let mut forms: Vec<String> = lines.map(str::to_owned).collect();

    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let ascii = escaped.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let in_url = secret.bytes().map(|byte| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    });
    forms.extend([escaped.to_owned(), escaped.replace('/', "\\/"), ascii.collect(), in_url.collect()]);
    forms.push(STANDARD.encode(secret));

    // Inside longer data the secret begins at one of three base64 offsets. Digits that also depend on neighbouring
    // bytes are left out.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own_digits = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let [standard, url_safe] =
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| alphabet.encode(&shifted)[own_digits.clone()].to_owned());
        if standard.len() >= PIECE && !secret.contains('\n') {
            let count = (standard.len() / PIECE).max(2);
            let end = |piece: usize| piece * standard.len() / count;
            forms.extend((0..count).map(|piece| standard[end(piece)..end(piece + 1)].to_owned()));
        }
        forms.extend([standard, url_safe]);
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
    fn a_key_is_masked_in_a_url_and_in_base64_of_several_lines() {
        assert_eq!(Masker::new(["p@ss/wörd"]).text("p%40ss%2Fw%C3%B6rd p@ss/w\\u00f6rd"), "[masked] [masked]");
        let key: String = (100..136).map(|number| number.to_string()).collect();
        let encoded = STANDARD.encode(format!("{key}\n"));
        let masked = Masker::new([&key]).text(&format!("{}\n{}", &encoded[..76], &encoded[76..])).replace(MARK, "");
        assert!(masked.len() < 2 * PIECE, "{masked}");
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
