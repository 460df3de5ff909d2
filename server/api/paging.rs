//! Pages of a list. A page token is the key of the last row given, so a list that changes skips and repeats nothing.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use drover::limits;

use super::ApiError;

const DEFAULT_ROWS: usize = 100;

pub struct Page<K> {
    /// The key of the row before this page.
    pub after: Option<K>,
    size: usize,
}

impl<K: FromStr> Page<K> {
    pub fn new(size: i32, token: &str) -> Result<Self, ApiError> {
        let size = match usize::try_from(size) {
            Err(_) => return Err(ApiError::invalid("page_size cannot be negative")),
            Ok(0) => DEFAULT_ROWS,
            Ok(size) => size.min(limits::PAGE_ROWS),
        };
        let key = || {
            let key = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            key.parse().ok().filter(|_| drover::text::is_name(&key))
        };
        let invalid = || ApiError::invalid("page_token is invalid; pass the next_page_token of the page before");
        Ok(Self { after: if token.is_empty() { None } else { Some(key().ok_or_else(invalid)?) }, size })
    }

    /// How many rows to read: one more than fit, which tells whether another page follows.
    pub fn limit(&self) -> i64 {
        self.size as i64 + 1
    }

    /// Cuts `rows` to the page, and returns the next page's token.
    pub fn finish<T>(&self, rows: &mut Vec<T>, key: impl Fn(&T) -> String) -> String {
        let has_more = rows.len() > self.size;
        rows.truncate(self.size);
        rows.last().filter(|_| has_more).map(|last| BASE64_URL_SAFE_NO_PAD.encode(key(last))).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_asked_too_large_is_smaller_and_has_a_next() {
        let mut rows = vec![7; limits::PAGE_ROWS + 1];
        let next = Page::<i64>::new(i32::MAX, "").unwrap().finish(&mut rows, i64::to_string);
        assert_eq!((rows.len(), Page::<i64>::new(0, &next).unwrap().after), (limits::PAGE_ROWS, Some(7)));
    }
}
