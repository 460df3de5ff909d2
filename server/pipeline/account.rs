//! Keeps the implement agent's own account of its change: its description, its last words and its pictures. The
//! reviewer and the pull request get them as claims, and no rule rests on them.

use drover::{
    artefact::{self, PICTURES},
    limits, text, v1,
};

use super::Transition;

const LAST_WORDS_KEPT: usize = 3;
const LONGEST_LAST_WORDS: usize = 2000;

impl Transition<'_> {
    pub(super) fn keep_account(&mut self, result: &v1::JobResult) {
        let written = result.artefacts.iter().find(|written| written.name == artefact::DESCRIPTION);
        if let Some(description) = written.and_then(|written| text::decode(&written.content).ok()) {
            self.put_artefact(artefact::DESCRIPTION, text::cut(&description, limits::REPLY).into_owned().into());
        }

        let words = text::printable(&text::cut(result.last_words.trim(), LONGEST_LAST_WORDS)).into_owned();
        let kept = &mut self.task.work.last_words;
        if !words.is_empty() && !kept.contains(&words) {
            keep_message(kept, words);
        }

        self.remove_artefacts(|name| name.starts_with(PICTURES));
        for picture in result.artefacts.iter().filter(|written| is_picture(written)).take(limits::PICTURES) {
            self.put_artefact(&picture.name, picture.content.clone());
        }
    }
}

/// Adds one of the agent's final messages to the few that are kept. The first always stays, since it describes the
/// change as a whole or answers what the reviewer asked.
pub(super) fn keep_message(kept: &mut Vec<String>, message: String) {
    kept.push(message);
    if kept.len() > LAST_WORDS_KEPT {
        kept.remove(1);
    }
}

fn is_picture(written: &v1::Artefact) -> bool {
    written.name.strip_prefix(PICTURES).is_some_and(text::is_name)
        && written.content.len() <= limits::ARTEFACT
        && artefact::picture_extension(&written.content).is_some()
}
