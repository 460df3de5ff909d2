//! The secrets to mask for a job. The set grows as the job borrows credentials.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use drover::{lock, mask::Masker};

/// Clones share one set of secrets.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<(BTreeSet<String>, Masker)>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(values);
        secrets
    }

    pub fn add(&self, more: impl IntoIterator<Item = String>) {
        let (values, masker) = &mut *lock(&self.0);
        let known = values.len();
        values.extend(more);
        if values.len() > known {
            *masker = Masker::new(&*values);
        }
    }

    /// Returns a masker without the secrets that a file could hold by chance, such as a test database's password
    /// "postgres".
    pub fn unguessable(&self) -> Masker {
        const LONGEST_WORD: usize = 15;
        let is_word = |value: &String| value.len() <= LONGEST_WORD && value.chars().all(|c| c.is_ascii_lowercase());
        let (values, masker) = &*lock(&self.0);
        if values.iter().any(is_word) {
            Masker::new(values.iter().filter(|value| !is_word(value)))
        } else {
            masker.clone()
        }
    }

    /// Returns a masker for the secrets that are known now.
    pub fn masker(&self) -> Masker {
        lock(&self.0).1.clone()
    }
}
