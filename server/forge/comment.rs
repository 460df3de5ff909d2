//! Finds the `/drover` commands in a comment. The comment is parsed as Markdown, so that a quoted command never fires.

use drover::{
    directive::{Directive, Verb},
    limits, text,
};
use pulldown_cmark::{Event, Parser, Tag};
use strum::VariantArray;

use super::hidden::visible;

pub const PREFIX: &str = "/drover";
/// A digest has 16 hex digits. No English word has this many.
const SHORTEST_DIGEST: usize = 10;
const COMMANDS_PER_COMMENT: usize = 5;

#[derive(Debug, PartialEq)]
pub enum Command {
    Start,
    Direct(Directive),
    /// Holds a message that says what is wrong and how to correct it.
    Invalid(String),
}

/// Returns the commands in a comment: the lines of top-level paragraphs that begin with `/drover`. A command in a
/// quote, a code block, a list or inline code does not count. A command's text runs to the next command.
pub fn commands(markdown: &str) -> Vec<Command> {
    let starts = command_starts(markdown);
    let ends = starts.iter().skip(1).copied().chain([markdown.len()]);
    let texts = starts.iter().zip(ends).map(|(start, end)| &markdown[start + PREFIX.len()..end]);
    let too_many = (starts.len() > COMMANDS_PER_COMMENT).then(|| {
        Command::Invalid(format!("a comment gives {COMMANDS_PER_COMMENT} directives at most; put the rest in another."))
    });
    texts.take(COMMANDS_PER_COMMENT).map(command).chain(too_many).collect()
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
    if verb == Verb::Approve {
        // A mistyped digest must be refused as stale, and not approve whatever is pending.
        let is_digest =
            |word: &&str| word.len() >= SHORTEST_DIGEST && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let first = rest.split(|c: char| !c.is_alphanumeric()).find(|word| !["", "digest"].contains(word));
        directive.approval_digest = first.filter(is_digest).unwrap_or_default().to_lowercase();
    } else if verb == Verb::Pick {
        directive.text = rest.chars().take_while(char::is_ascii_digit).take(limits::NAME).collect();
    } else if matches!(verb, Verb::Reply | Verb::Refine | Verb::Replan) {
        // Only these directives take text. Words after any other are conversation, and should cost no revision.
        let after_flag = rest
            .strip_prefix("--now")
            .filter(|after| verb == Verb::Reply && after.chars().next().is_none_or(char::is_whitespace));
        directive.now = after_flag.is_some();
        let said = visible(&format!("{}\n{below}", after_flag.unwrap_or(rest).trim()));
        directive.text = text::cut(&said, limits::REPLY).into();
    }
    match verb == Verb::Reply && directive.text.is_empty() {
        true => Command::Invalid("a reply needs text; say what the agent should know.".into()),
        false => Command::Direct(directive),
    }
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
    fn a_digest_counts_however_it_is_set_off_and_a_flag_is_a_whole_word() {
        let approval = |digest: &str| Directive { approval_digest: digest.into(), ..Directive::new(Verb::Approve) };
        for said in ["0123abcd0123abcd.", "`0123ABCD0123abcd`", "0123abcd0123abcd thanks", "--digest 0123abcd0123abcd"]
        {
            assert_eq!(commands(&format!("/drover approve {said}")), [Command::Direct(approval("0123abcd0123abcd"))]);
        }
        assert_eq!(commands("/drover approve 0123abcd0123abc"), [Command::Direct(approval("0123abcd0123abc"))]);
        assert_eq!(commands("/drover approve, a good plan"), [Command::Direct(approval(""))]);
        assert_eq!(commands("/drover reply --nowarn is needed"), [direct(Verb::Reply, "--nowarn is needed")]);
    }

    #[test]
    fn commands_beyond_the_limit_are_refused_once() {
        let found = commands(&"/drover retry\n".repeat(COMMANDS_PER_COMMENT + 2));
        assert!(matches!(&found[COMMANDS_PER_COMMENT..], [Command::Invalid(why)] if why.contains("at most")));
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
}
