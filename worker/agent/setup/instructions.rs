//! Joins the repository's instruction files, their imports and its rules into one text.

use std::{collections::BTreeSet, path::Path};

use drover::{limits, text};
use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use super::{Setup, Sources};
use crate::worker::git::{self, CredentialProvider};

const ROOT_FILES: [&str; 5] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md"];
const NESTED_FILES: [&str; 3] = ["/CLAUDE.md", "/AGENTS.md", "/AGENTS.override.md"];
const RULES: &str = ".claude/rules";
/// The files of folders are given whole up to this size together. The agent gets the paths of the others.
const NESTED_BYTES: usize = 32 * 1024;
const ALL_BYTES: usize = limits::BODY;

/// Returns the paths that a text imports: words that begin with "@", outside code.
pub fn imports(markdown: &str) -> Vec<String> {
    let (mut events, mut imports) = (TextMergeStream::new(Parser::new(markdown)), Vec::new());
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::CodeBlock(_)) => drop(events.find(|event| *event == Event::End(TagEnd::CodeBlock))),
            Event::Text(text) => {
                let paths = text.split_whitespace().filter_map(|word| word.strip_prefix('@')?.split('#').next());
                imports.extend(paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']).to_owned()));
            }
            _ => {}
        }
    }
    imports
}

impl Setup {
    /// The files that are only listed are copied below `copy`.
    pub(super) async fn add_instructions(
        &mut self,
        sources: &Sources<'_, impl CredentialProvider>,
        copy: &Path,
    ) -> git::Result<()> {
        let (base, mut seen) = (sources.base, BTreeSet::new());
        for name in ROOT_FILES {
            let private = sources.copies.iter().find(|(copied, _)| copied == name && !base.has(name));
            let private = private.and_then(|(_, path)| text::read_file(path, ALL_BYTES).ok());
            self.add_file(sources, name, "", private, &mut seen).await?;
        }
        for rule in base.below(RULES).iter().filter(|path| path.ends_with(".md")) {
            self.add_file(sources, rule, "", None, &mut seen).await?;
        }

        let is_nested = |path: &&String| NESTED_FILES.iter().any(|end| path.ends_with(end)) && !path.starts_with('.');
        let mut nested = Vec::from_iter(base.paths().filter(is_nested).cloned());
        nested.sort_by_key(|path| path.matches('/').count());
        let (texts, mut listed) = (base.texts(&nested).await?, Vec::new());
        let limit = self.instructions.len() + NESTED_BYTES;
        for path in nested {
            let Some(text) = texts.get(&path).cloned() else { continue };
            if self.instructions.len() + text.len() > limit {
                listed.push(path);
            } else {
                self.add_file(sources, &path, ", for the files in its folder", Some(text), &mut seen).await?;
            }
        }
        if !listed.is_empty() {
            base.copy(&listed, "", copy).await?;
            self.instructions += &format!(
                "# More of the repository's instructions\n\nBefore you work in the folder of one of these files, read \
                 the file's copy below {}, and not the one in the working tree:\n\n{}\n\n",
                copy.display(),
                text::cut(&listed.join("\n"), NESTED_BYTES)
            );
        }
        Ok(())
    }

    /// Adds the file at `path`, whose `text` may be known already, and then all that it imports.
    async fn add_file(
        &mut self,
        sources: &Sources<'_, impl CredentialProvider>,
        path: &str,
        scope: &str,
        mut text: Option<String>,
        seen: &mut BTreeSet<String>,
    ) -> git::Result<()> {
        // Each file comes with the chain of files that import it.
        let (base, mut files) = (sources.base, vec![(path.to_owned(), Vec::<String>::new())]);
        while let Some((path, mut chain)) = files.pop() {
            let what = chain.last().map_or(path.clone(), |importer| format!("{path}, which {importer} imports"));
            let Some(real) = base.resolve(&path).filter(|_| !path.starts_with('~')) else {
                self.left_out.push(format!("{what}, since it leaves the repository; commit the file"));
                continue;
            };
            if chain.contains(&real) {
                self.left_out.push(format!("{what}, a second time, since the imports loop; remove one of them"));
            }
            // A word such as "@ann" names no file.
            if !(text.is_some() || base.has(&real)) || !seen.insert(real.clone()) {
                continue;
            }
            let read = match text.take() {
                None => base.text(&real).await?,
                known => known,
            };
            let Some(read) = read.filter(|read| self.instructions.len() + read.len() <= ALL_BYTES) else {
                let limit = limits::display(ALL_BYTES);
                self.left_out.push(format!("{what}, since it is no text, or the instructions would pass {limit}"));
                continue;
            };
            let heading = if chain.is_empty() { format!("{path}{scope}") } else { what };
            self.instructions += &format!("# The repository's {heading}\n\n{read}\n\n");
            let folder = real.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
            chain.push(real);
            for import in imports(&read).into_iter().rev() {
                let start = if import.starts_with(['/', '~']) { "" } else { &folder };
                files.push((format!("{start}{import}"), chain.clone()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_a_word_outside_code() {
        let text = "See @docs/my_style.md, ann@shop.test and `@no`.\n\n- @../up.md#part\n\n```\n@no\n```";
        assert_eq!(imports(text), ["docs/my_style.md", "../up.md"]);
    }
}
