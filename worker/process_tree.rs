//! Reads from `/proc` which process has started which.

use crate::worker::data;

/// Returns `roots` and all their descendants.
pub fn descendants(roots: &[i32]) -> Vec<i32> {
    let (mut found, mut next) = (roots.to_vec(), 0);
    let all: Vec<_> = if roots.is_empty() { Vec::new() } else { processes().collect() };
    while let Some(&parent) = found.get(next).filter(|_| next <= all.len()) {
        found.extend(all.iter().filter(|(_, its)| *its == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found
}

/// Returns the id of each process, with the id of its parent.
pub fn processes() -> impl Iterator<Item = (i32, i32)> {
    data::entries("/proc".as_ref()).filter_map(|folder| {
        Some((folder.file_name()?.to_str()?.parse().ok()?, parent_in(&std::fs::read(folder.join("stat")).ok()?)?))
    })
}

/// Reads `PID (NAME) STATE PARENT …`, where the name may hold any byte.
fn parent_in(stat: &[u8]) -> Option<i32> {
    let after_name = &stat[memchr::memrchr(b')', stat)? + 1..];
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_hide_a_process_from_its_parent() {
        assert_eq!(super::parent_in(b"12 (a) S 1 \xff) S 34 12 12 0"), Some(34));
    }
}
