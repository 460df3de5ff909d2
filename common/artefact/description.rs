//! `pull-request.md`: a title on the first line, and then the agent's summary of its change.

use crate::{references, text};

const LONGEST_TITLE: usize = 200;

#[derive(Debug, PartialEq)]
pub struct Description<'a> {
    /// `None` if the first line cannot serve as a title. That line is then part of the summary.
    pub title: Option<String>,
    pub summary: &'a str,
}

impl<'a> Description<'a> {
    /// Also reads a commit's subject, which is the title of its file.
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim();
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        let title = text::printable(first.strip_prefix("# ").unwrap_or(first).trim());
        // A second-level heading is the start of a template, and not a title.
        let is_title = (1..=LONGEST_TITLE).contains(&title.chars().count()) && !title.starts_with("##");
        match is_title && !references::skips_ci(&title) {
            true => Self { title: Some(title.into_owned()), summary: rest.trim() },
            false => Self { title: None, summary: text },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_is_the_title_unless_it_cannot_be() {
        let parsed = Description::parse("\n# Keep the zone\n\nIt was dropped.\n");
        assert_eq!(parsed, Description { title: Some("Keep the zone".into()), summary: "It was dropped." });
        for text in ["", "## Summary\nText", "Fix it [Skip CI]", &"long ".repeat(50)] {
            assert_eq!(Description::parse(text), Description { title: None, summary: text.trim() });
        }
    }
}
