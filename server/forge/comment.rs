//! Reads what people write on a forge as Markdown, so that drover sees what they see.

use std::ops::Range;

use drover::{
    directive::{Directive, Verb},
    limits, text,
};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use strum::VariantArray;

pub const PREFIX: &str = "/drover";
const COMMANDS_PER_COMMENT: usize = 5;

#[derive(Debug, PartialEq)]
pub enum Command {
    Start,
    Direct(Directive),
    /// With the remedy.
    Invalid(String),
}

/// The commands in a comment: lines of its own paragraphs that begin with `/drover`. Quoted, fenced, listed and
/// inline ones do not count. A command's text runs to the next command.
pub fn commands(markdown: &str) -> Vec<Command> {
    let starts = command_starts(markdown);
    let ends = starts.iter().skip(1).copied().chain([markdown.len()]);
    let texts = starts.iter().zip(ends).map(|(start, end)| &markdown[start + PREFIX.len()..end]);
    texts.take(COMMANDS_PER_COMMENT).map(command).collect()
}

pub fn before_commands(markdown: &str) -> &str {
    command_starts(markdown).first().map_or(markdown, |start| &markdown[..*start])
}

fn command_starts(markdown: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let (mut depth, mut html_quotes, mut in_paragraph, mut at_line_start) = (0, 0usize, false, false);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let is_line = std::mem::take(&mut at_line_start) && html_quotes == 0;
        match event {
            Event::Start(tag) => {
                if depth == 0 {
                    in_paragraph = tag == Tag::Paragraph;
                    at_line_start = in_paragraph;
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::SoftBreak | Event::HardBreak => at_line_start = depth == 1 && in_paragraph,
            Event::Html(html) | Event::InlineHtml(html) => {
                let count =
                    |open: &str| ["blockquote", "pre", "code"].map(|tag| html.matches(&format!("{open}{tag}")).count());
                html_quotes = (html_quotes + count("<").iter().sum::<usize>()).saturating_sub(count("</").iter().sum());
            }
            Event::Text(_) if is_line && !markdown[..range.start].ends_with('\\') => {
                let rest = markdown[range.start..].strip_prefix(PREFIX);
                starts.extend(
                    rest.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)).map(|_| range.start),
                );
            }
            _ => {}
        }
    }
    starts
}

fn command(text: &str) -> Command {
    let (line, below) = text.split_once('\n').unwrap_or((text, ""));
    let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    let (word, rest) = (word.trim_end_matches(['.', ',', ':', '!']).to_lowercase(), rest.trim());
    let Ok(verb) = word.parse::<Verb>() else {
        let verbs: Vec<String> = Verb::VARIANTS.iter().map(Verb::to_string).collect();
        let remedy = format!("there is no such directive. Use start, {}.", verbs.join(", "));
        return if word == "start" { Command::Start } else { Command::Invalid(remedy) };
    };
    let mut directive = Directive::new(verb);
    if verb == Verb::Approve && rest.len() == 16 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        directive.approval_digest = rest.into();
    } else if matches!(verb, Verb::Reply | Verb::Refine | Verb::Replan) {
        // Round the other directives, words are mere conversation, and should cost no revision.
        let after_flag = rest.strip_prefix("--now").filter(|_| verb == Verb::Reply);
        directive.now = after_flag.is_some();
        let said = visible(&format!("{}\n{below}", after_flag.unwrap_or(rest).trim()));
        directive.text = text::cut(&said, limits::REPLY).into();
    }
    match verb == Verb::Reply && directive.text.is_empty() {
        true => Command::Invalid("a reply needs text; say what the agent should know.".into()),
        false => Command::Direct(directive),
    }
}

/// The text without what the forge's page does not show: HTML comments and tags, images' descriptions, links'
/// titles and unused definitions, and invisible characters. Code is kept as it is.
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
    // Definitions give no event, so they are the gaps between blocks.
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

/// Zero-width and direction marks, and the tag characters and variation selectors that can spell hidden text.
pub fn without_hidden_characters(text: &str) -> String {
    let is_hidden = |c: char| matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}');
    text::printable(&text.replace("\r\n", "\n")).replace(is_hidden, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn direct(verb: Verb, text: &str) -> Command {
        Command::Direct(Directive { text: text.into(), ..Directive::new(verb) })
    }

    #[test]
    fn a_commands_text_runs_to_the_next_command() {
        let comment =
            "Thanks!\r\n/drover Reply use UTC,\r\nlike this:\r\n\r\n```\r\n/drover cancel\r\n```\r\n/drover retry";
        let reply = direct(Verb::Reply, "use UTC,\nlike this:\n\n```\n/drover cancel\n```");
        assert_eq!(commands(comment), [reply, direct(Verb::Retry, "")]);
        assert_eq!(commands("/drover start"), [Command::Start]);
        assert!(matches!(commands("/drover replna")[..], [Command::Invalid(_)]));
    }

    #[test]
    fn quoted_commands_never_fire() {
        let quoted = [
            "> /drover replan",
            "> said\n/drover replan",
            "```\n/drover replan\n```",
            "    /drover replan",
            "`/drover replan`",
            "- /drover replan",
            "# /drover replan",
            "title\n/drover replan\n===",
            "try /drover replan",
            "\\/drover replan",
            "/drovers replan",
            "<!--\n/drover replan\n-->",
            "<blockquote>\n\n/drover replan\n\n</blockquote>",
        ];
        for comment in quoted {
            assert_eq!(commands(comment), [], "{comment}");
        }
    }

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
