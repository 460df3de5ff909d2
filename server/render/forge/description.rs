//! Shares a pull request's title and description with people. Drover's part of the description lies between two marks,
//! and the second records the title that drover gave.

use sha2::{Digest, Sha256};

use super::{LONGEST_TEXT, MARKER, fit_within};

/// However much people have written, drover's part keeps room for its first mark and its warnings.
const SHORTEST_PART: usize = 2000;
/// A forge cuts a longer title.
const TITLE_CHARACTERS: usize = 250;

/// A description, split round drover's part.
struct Parts<'a> {
    before: &'a str,
    own: &'a str,
    /// The digest in the second mark, and the text after that mark. `None` if there is no such mark.
    end: Option<(&'a str, &'a str)>,
}

fn split(description: &str) -> Option<Parts<'_>> {
    let (before, rest) = description.split_at(description.find(&format!("{MARKER}pull "))?);
    // The last mark counts, since a check's output may hold the same words.
    let marked =
        rest.rsplit_once(&format!("{MARKER}end title=")).and_then(|(own, end)| Some((own, end.split_once(" -->")?)));
    Some(Parts { before, own: marked.map_or(rest, |(own, _)| own), end: marked.map(|(_, end)| end) })
}

fn digest(title: &str) -> String {
    let kept: String = title.chars().take(TITLE_CHARACTERS).filter(|c| !c.is_whitespace()).collect();
    hex::encode(&Sha256::digest(kept)[..4])
}

/// Returns `description` with `own` as drover's part, and with all that people wrote round it.
pub fn with_own_part(description: &str, own: &str, title: &str) -> String {
    let (before, after) = match split(description) {
        Some(Parts { before, end: Some((_, after)), .. }) => (before.to_owned(), after.to_owned()),
        // Without the second mark, drover cannot tell where a person's text begins.
        Some(Parts { before, own, end: None }) => {
            let earlier = own.split_once("-->").map_or(own, |(_, earlier)| earlier).trim();
            let earlier = fit_within(earlier.into(), LONGEST_TEXT / 2);
            (
                before.to_owned(),
                format!("\n\n<details><summary>The earlier description</summary>\n\n{earlier}\n\n</details>"),
            )
        }
        None if description.trim().is_empty() => Default::default(),
        None => (format!("{}\n\n", description.trim_end()), String::new()),
    };
    let room = LONGEST_TEXT.saturating_sub(before.len() + after.len()).max(SHORTEST_PART);
    let own = fit_within(own.into(), room);
    format!("{before}{}\n\n{MARKER}end title={} -->{after}", own.trim_end(), digest(title))
}

/// Whether drover wrote a part of `description`.
pub fn has_own_part(description: &str) -> bool {
    split(description).is_some()
}

/// Whether `title` is still the one that drover gave. `first_title` is what it gave if the description does not say.
pub fn has_own_title(description: &str, title: &str, first_title: &str) -> bool {
    let recorded = split(description).and_then(|parts| parts.end).map(|(digest, _)| digest.to_owned());
    digest(title) == recorded.unwrap_or_else(|| digest(first_title))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_drovers_part_changes_whatever_people_did_to_the_marks() {
        let own = |text: &str| format!("{MARKER}pull task=1 -->\n{text}");
        let first = with_own_part("", &own("One"), "First");
        assert!(has_own_title(&first, "First", "Task") && !has_own_title(&first, "Task", "Task"));
        for edited in [format!("Mine\r\n{first}\r\nToo"), "Mine. Too".into(), format!("Mine\n{}\nToo", own("Old"))] {
            let second = with_own_part(&edited, &own("Two"), "Second");
            assert!(["Mine", "Too", "Two"].iter().all(|text| second.contains(text)) && !second.contains("One"));
            assert_eq!(with_own_part(&second, &own("Two"), "Second"), second);
        }
    }
}
