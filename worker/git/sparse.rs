//! Sparse checkouts, which hold some folders in full, and the files directly inside those folders' ancestors.

use std::{collections::BTreeSet, io, path::Path};

/// The default is the whole repository.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Sparse(BTreeSet<String>);

impl Sparse {
    pub fn new(folders: &[String]) -> Self {
        let tidy = |folder: &String| {
            folder.split('/').filter(|part| !["", "."].contains(part)).map(|part| format!("{part}/")).collect()
        };
        let all: BTreeSet<String> = folders.iter().map(tidy).collect();
        let is_outermost = |folder: &&String| !all.iter().any(|other| other != *folder && folder.starts_with(other));
        Self(all.iter().filter(is_outermost).filter(|folder| !folder.is_empty()).cloned().collect())
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub fn shows(&self, file: &[u8]) -> bool {
        let parent = &file[..memchr::memrchr(b'/', file).map_or(0, |slash| slash + 1)];
        let mut folders = self.0.iter().map(String::as_bytes);
        self.is_whole() || folders.any(|folder| file.starts_with(folder) || folder.starts_with(parent))
    }

    /// Returns the patterns in the cone form of git-sparse-checkout(1).
    fn patterns(&self) -> String {
        let escape = |path: &str| drover::text::escape(path, "\\*?[");
        let above = self.0.iter().flat_map(|folder| {
            folder.trim_end_matches('/').match_indices('/').map(move |(slash, _)| escape(&folder[..=slash]))
        });
        let above = above.collect::<BTreeSet<_>>().into_iter().map(|folder| format!("/{folder}\n!/{folder}*/\n"));
        let whole = self.0.iter().map(|folder| format!("/{}\n", escape(folder)));
        ["/*\n!/*/\n".to_owned()].into_iter().chain(above).chain(whole).collect()
    }

    /// Puts the patterns where git reads them.
    pub(super) fn write(&self, git_dir: &Path) -> io::Result<()> {
        if self.is_whole() {
            return Ok(());
        }
        super::checkout::replace_file(&git_dir.join("info/sparse-checkout"), self.patterns().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_read_however_they_are_written() {
        let sparse = Sparse::new(&["./apps/[web]/", "lib", "lib/inner"].map(String::from));
        assert_eq!(sparse.patterns(), "/*\n!/*/\n/apps/\n!/apps/*/\n/apps/\\[web]/\n/lib/\n");
        assert!(["README", "apps/README", "apps/[web]/a/b", "lib/a"].iter().all(|file| sparse.shows(file.as_bytes())));
        assert!(!["apps/api/a", "lib2/a", "app/a"].iter().any(|file| sparse.shows(file.as_bytes())));
        assert!(Sparse::new(&[".".into(), "lib".into()]).is_whole());
    }
}
