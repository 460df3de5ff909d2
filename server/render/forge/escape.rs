//! Makes text from outside safe to post. The text stays readable, but mentions nobody, closes nothing, gives no
//! directive and loads nothing.

use drover::text;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// The word joiner: it has no width, and keeps a forge from seeing the two sides as one word.
const BREAK: char = '\u{2060}';
const LONGEST_INLINE: usize = 2000;
const LONGEST_BLOCK: usize = 20_000;

/// Breaks mentions, references and directives. Code is not exempt, because a squash merge turns the text into a commit
/// message, where Markdown's code markup means nothing.
pub fn defuse(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        safe.push(c);
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let ends_with =
            |word: &str| before.get(at.saturating_sub(word.len())..).is_some_and(|end| end.eq_ignore_ascii_case(word));
        let before_digit = after.starts_with(|next: char| next.is_ascii_digit());
        let is_live = match c {
            '@' => {
                after.starts_with(char::is_alphanumeric) && !before.ends_with(|last: char| last.is_ascii_alphanumeric())
            }
            '#' | '!' => before_digit,
            '-' => before_digit && ends_with("gh"),
            '/' => {
                after.starts_with("drover") || (before_digit && ["issues", "pull", "pulls"].into_iter().any(ends_with))
            }
            _ => false,
        };
        if is_live {
            safe.push(BREAK);
        }
    }
    safe
}

/// Escapes Markdown as one line that fits in a table's cell.
pub fn inline(markdown: &str) -> String {
    rewrite(&text::cut(markdown, LONGEST_INLINE)).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Escapes Markdown, and keeps its paragraphs and list items.
pub fn prose(markdown: &str) -> String {
    rewrite(&text::cut(markdown, LONGEST_BLOCK))
}

/// Formats text, such as a path or a command, as inline code.
pub fn code(text: &str) -> String {
    let text = defuse(&text::printable(&text::cut(text, LONGEST_INLINE))).replace('\n', " ").replace('|', "\\|");
    let ticks = "`".repeat(longest_run_of_ticks(&text) + 1);
    let pad = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

pub fn fenced(text: &str) -> String {
    let text = defuse(&text::printable(&text::cut(text.trim(), LONGEST_BLOCK)));
    let fence = "`".repeat(longest_run_of_ticks(&text).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

fn longest_run_of_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or_default()
}

/// Parses Markdown and writes back only its words, code and breaks. Links, images and HTML become plain text.
fn rewrite(markdown: &str) -> String {
    let (mut out, mut words, mut in_code_block) = (String::new(), String::new(), false);
    for event in Parser::new(&text::printable(markdown)) {
        let markup = match event {
            Event::Text(lines) if in_code_block => lines.lines().map(|line| code(line) + "  \n").collect(),
            // Text is gathered before it is escaped, because "&#64;" and a name arrive as two events.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                words += &text.replace('\n', " ");
                continue;
            }
            Event::Code(text) => {
                format!("{}{}", if out.ends_with('`') && words.is_empty() { " " } else { "" }, code(&text))
            }
            Event::SoftBreak | Event::HardBreak => "\n".into(),
            Event::Start(Tag::Item) => "\n- ".into(),
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                in_code_block = !in_code_block;
                "\n".into()
            }
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::List(_) | TagEnd::HtmlBlock) => "\n\n".into(),
            _ => continue,
        };
        out += &escape(&std::mem::take(&mut words));
        out += &markup;
    }
    (out + &escape(&words)).trim().to_owned()
}

fn escape(words: &str) -> String {
    let mut escaped = String::with_capacity(words.len());
    let mut chars = defuse(words).chars().collect::<Vec<_>>().into_iter().peekable();
    let mut last = ' ';
    while let Some(c) = chars.next() {
        let is_inside_word =
            c == '_' && last.is_alphanumeric() && chars.peek().is_some_and(|next| next.is_alphanumeric());
        if "\\`*_[]<>&|~$#".contains(c) && !is_inside_word {
            escaped.push('\\');
        }
        escaped.push(c);
        last = c;
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_outside_text_stays_live() {
        let hostile = "cc @ann &#64;bob @*cat*, fixes #12 and GH-3, closes https://h/o/r/issues/4\n\n/drover cancel\n\n\
                       ![x](http://h/x.png) <img src=x> <!-- drover:status -->\n\n```\n@dan #5\n```";
        for safe in [inline(hostile), prose(hostile), fenced(hostile), code(hostile)] {
            for live in ["@ann", "@bob", "@cat", "@dan", "#12", "#5", "GH-3", "issues/4", "/drover"] {
                assert!(!safe.contains(live), "{live} in {safe}");
            }
            let is_markup = |event: &Event| {
                matches!(
                    event,
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. })
                )
            };
            assert!(!Parser::new(&safe).any(|event| is_markup(&event)), "{safe}");
        }
    }

    #[test]
    fn ordinary_text_reads_as_it_was_written() {
        let text = "`parse_date` in date_time.rs keeps it; ask ann@example.com.";
        assert_eq!(inline(text), text);
        assert_eq!(prose("Done:\n\n- one\n- two"), "Done:\n\n\n- one\n- two");
        assert_eq!(inline("a | b\nc"), "a \\| b c");
    }
}
