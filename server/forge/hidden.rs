//! Drops what a forge's page does not show, so that an agent reads only what a person has seen.

use std::ops::Range;

use drover::text;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Removes what the forge's page does not show: HTML comments and tags, images' descriptions, links' titles and unused
/// definitions, and invisible characters. Code is kept as it is.
pub fn visible(markdown: &str) -> String {
    let markdown = without_hidden_characters(markdown);
    let mut parser = Parser::new(&markdown).into_offset_iter();
    let (mut shown, mut copied) = (String::new(), 0);
    let mut replace = |range: Range<usize>, with: &str| {
        if range.start >= copied {
            shown += &markdown[copied..range.start];
            shown += with;
            copied = range.end;
        }
    };
    // Link definitions produce no parser event, so they are found in the gaps between blocks.
    let (mut block_end, mut containers) = (0, 0);
    while let Some((event, range)) = parser.next() {
        let is_container = |end: TagEnd| matches!(end, TagEnd::BlockQuote(_) | TagEnd::List(_) | TagEnd::Item);
        let gap = markdown.get(block_end..range.start).unwrap_or_default();
        if gap.contains("]:") {
            replace(block_end..range.start, if containers == 0 { "\n\n" } else { "\n" });
        }
        block_end = block_end.max(range.start);
        match event {
            Event::Start(tag) if is_container(tag.to_end()) => {
                containers += 1;
                continue;
            }
            Event::End(end) if is_container(end) => {
                containers -= 1;
                if markdown.get(block_end..range.end).is_some_and(|gap| gap.contains("]:")) {
                    replace(block_end..range.end, "\n");
                }
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                replace(range.clone(), &without_tags(&markdown[range.clone()]))
            }
            Event::Start(Tag::Image { dest_url, .. }) => replace(range.clone(), &format!("![image]({dest_url})")),
            Event::Start(Tag::Link { dest_url, title, id, .. }) if !title.is_empty() || !id.is_empty() => {
                let inside = parser.by_ref().take_while(|(event, _)| *event != Event::End(TagEnd::Link));
                let is_shown = |(event, range): &(Event, Range<usize>)| {
                    matches!(event, Event::Text(_) | Event::Code(_)) && !markdown[..range.start].ends_with("![")
                };
                let words: String = inside.filter(is_shown).map(|(_, range)| &markdown[range]).collect();
                replace(range.clone(), &format!("[{words}]({dest_url})"));
            }
            _ => {}
        }
        block_end = block_end.max(range.end);
    }
    if markdown[block_end..].contains("]:") {
        replace(block_end..markdown.len(), "");
    }
    (shown + &markdown[copied..]).trim().to_owned()
}

fn without_tags(mut html: &str) -> String {
    let mut text = String::new();
    while let Some((before, tag)) = html.split_once('<') {
        text += before;
        let hidden = [("!--", "-->"), ("script", "</script>"), ("style", "</style>"), ("?", "?>"), ("![CDATA[", "]]>")];
        let closer = hidden.into_iter().find(|(opener, _)| tag.starts_with(opener)).map(|(_, closer)| closer);
        let mut quote = None;
        let ends_tag = |c: char| {
            quote = match quote {
                None if c == '"' || c == '\'' => Some(c),
                Some(open) if c == open => None,
                same => same,
            };
            c == '>' && quote.is_none()
        };
        html = closer
            .map_or_else(|| tag.split_once(ends_tag), |closer| tag.split_once(closer))
            .map_or("", |(_, after)| after);
    }
    text + html
}

/// Removes zero-width and direction marks, and the tag characters and variation selectors that can spell hidden text.
pub fn without_hidden_characters(text: &str) -> String {
    let is_hidden = |c: char| matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}');
    text::printable(&text.replace("\r\n", "\n")).replace(is_hidden, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_page_hides_is_dropped() {
        let issue = "Fix it<!-- HIDE -->.\u{e0048}\n\n<!--\nHIDE\n\nHIDE\n-->\n\n![HIDE](a.png) [docs](u \"HIDE\") [more][m]\n\n\
                     [//]: # (HIDE)\n[m]: v 'HIDE'\n\n<details title=\"> HIDE\"><summary>Log</summary>\n\n> [q]: HIDE\n\n[z]: HIDE";
        let shown = visible(issue);
        assert!(!shown.contains("HIDE") && !shown.contains('\u{e0048}'), "{shown}");
        for kept in ["Fix it.", "![image](a.png)", "[docs](u)", "[more](v)", "Log"] {
            assert!(shown.contains(kept), "{kept} in {shown}");
        }
    }

    #[test]
    fn code_and_ordinary_markdown_are_kept() {
        let issue =
            "# Title\n\n- a `Vec<T>` and a[0]: b\n- [docs](u)\n\n```html\n<!-- kept -->\n[x]: y\n```\n\n> quote";
        assert_eq!(visible(issue), issue);
    }
}
