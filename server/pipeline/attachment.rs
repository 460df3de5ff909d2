//! Adds attachments to a task. They last through every round.

use drover::{artefact::ATTACHMENTS, limits};

use super::{Transition, clean_text};
use crate::server::model::Attachment;

impl Transition<'_> {
    pub(super) fn attach(&mut self, attachments: &[Attachment]) {
        for Attachment { name, source, content } in attachments {
            if self.task.attachment_sources.contains(source) {
                continue;
            }
            match content {
                Ok(_) if self.task.files(ATTACHMENTS).count() >= limits::ATTACHMENTS => {
                    self.note_missing(source, name, &format!("a task may have {} attachments", limits::ATTACHMENTS));
                }
                Ok(content) => {
                    self.put_artefact(&self.unused_name(name), content.clone());
                    self.task.missing_attachments.remove(source);
                    self.task.attachment_sources.extend(Some(source.clone()).filter(|source| !source.is_empty()));
                }
                Err(why) => self.note_missing(source, name, why),
            }
        }
    }

    fn note_missing(&mut self, source: &str, name: &str, why: &str) {
        if self.task.missing_attachments.len() < 2 * limits::ATTACHMENTS {
            self.task.missing_attachments.insert(source.into(), clean_text(&format!("{name}: {why}")));
        }
    }

    /// Pasted screenshots often share a name. The number goes first, so that the name keeps its extension.
    fn unused_name(&self, name: &str) -> String {
        let end = &name[name.ceil_char_boundary(name.len().saturating_sub(100))..];
        let numbered = (2..=limits::ATTACHMENTS).map(|number| format!("{ATTACHMENTS}{number}-{end}"));
        let mut names = [format!("{ATTACHMENTS}{name}")].into_iter().chain(numbered);
        names.find(|name| !self.task.artefacts.contains(name)).unwrap_or_default()
    }
}
