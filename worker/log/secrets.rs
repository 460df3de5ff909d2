//! The secrets that a job knows. It learns more as it borrows credentials.

use std::sync::{Arc, Mutex, PoisonError};

use drover::mask::Masker;

/// Clones share what they learn.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<(Vec<String>, Masker)>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(values);
        secrets
    }

    pub fn add(&self, more: impl IntoIterator<Item = String>) {
        let (values, masker) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.extend(more);
        *masker = Masker::new(&*values);
    }

    /// Masks those that are known now.
    pub fn masker(&self) -> Masker {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }
}
