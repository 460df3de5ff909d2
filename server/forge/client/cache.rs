//! Remembers values in bounded memory. The least recently used go first.

use std::collections::{BTreeMap, HashMap};

pub struct Cache<T> {
    entries: HashMap<String, Entry<T>>,
    keys_by_use: BTreeMap<u64, String>,
    uses: u64,
    bytes: usize,
    most_bytes: usize,
}

struct Entry<T> {
    value: T,
    bytes: usize,
    last_use: u64,
}

impl<T: Clone> Cache<T> {
    pub fn new(most_bytes: usize) -> Self {
        Self { entries: HashMap::new(), keys_by_use: BTreeMap::new(), uses: 0, bytes: 0, most_bytes }
    }

    pub fn get(&mut self, key: &str) -> Option<T> {
        let entry = self.entries.get_mut(key)?;
        self.uses += 1;
        self.keys_by_use.remove(&std::mem::replace(&mut entry.last_use, self.uses));
        self.keys_by_use.insert(self.uses, key.into());
        Some(entry.value.clone())
    }

    /// `heap_bytes` is what `value` holds beyond its own size.
    pub fn insert(&mut self, key: &str, value: T, heap_bytes: usize) {
        self.remove(key);
        let bytes = heap_bytes + 2 * key.len() + size_of::<Entry<T>>();
        self.uses += 1;
        self.bytes += bytes;
        self.entries.insert(key.into(), Entry { value, bytes, last_use: self.uses });
        self.keys_by_use.insert(self.uses, key.into());
        while self.bytes > self.most_bytes
            && let Some((_, oldest)) = self.keys_by_use.pop_first()
        {
            self.remove(&oldest);
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(entry) = self.entries.remove(key) {
            self.keys_by_use.remove(&entry.last_use);
            self.bytes -= entry.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let mut cache = Cache::new(2500);
        cache.insert("a", 1, 1000);
        cache.insert("b", 2, 1000);
        cache.get("a");
        cache.insert("c", 3, 1000);
        assert_eq!(["a", "b", "c"].map(|key| cache.get(key)), [Some(1), None, Some(3)]);
    }
}
