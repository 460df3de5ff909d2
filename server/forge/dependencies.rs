//! Reads "depends on #N" in an issue.

use std::collections::BTreeSet;

use drover::limits;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::{ProjectForge, Result};
use crate::server::integrations::{ForgeError, forge::Thread};
use crate::server::{
    model::{Dependency, IssueKey, ThreadNumber},
    pipeline::ForgeEvent,
};

const PHRASE: &str = "depends on";

/// Returns the numbers after each "depends on", as in "Depends on #1, #2 and #3". Quotes and code do not count.
fn numbers(markdown: &str) -> BTreeSet<i32> {
    let (mut prose, mut quotes) = (String::new(), 0);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_)) => quotes += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock) => quotes -= 1,
            Event::Text(text) if quotes == 0 => prose += &text.to_lowercase(),
            Event::Code(_) => prose += " code ",
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => {
                prose.push(' ');
            }
            _ => {}
        }
    }
    let listed = |rest: &str| -> Vec<i32> {
        let words = rest.split([' ', ',', ':', '&']).filter(|word| !["", "and"].contains(word));
        words.map_while(|word| word.strip_prefix('#')?.trim_end_matches(['.', ';', ')', '!']).parse().ok()).collect()
    };
    prose.split(PHRASE).skip(1).flat_map(listed).collect()
}

impl ProjectForge {
    /// Returns the dependencies that `text` names and that are still open. The inner error says why no task can start.
    pub(super) async fn dependencies(&self, text: &str) -> Result<Result<Vec<Dependency>, String>> {
        let (numbers, mut dependencies) = (numbers(text), Vec::new());
        if numbers.len() > limits::DEPENDENCIES {
            return Ok(Err(format!("an issue can depend on {} others at most", limits::DEPENDENCIES)));
        }
        for number in numbers.into_iter().map(ThreadNumber) {
            match self.task_of_thread(number).await?.filter(|task| !task.has_ended()) {
                Some(task) => dependencies.push(Dependency::Task(task.id)),
                None => match self.forge.thread(number).await {
                    Err(ForgeError::NotFound(_)) => {
                        return Ok(Err(format!("it depends on #{number}, which does not exist; correct the issue")));
                    }
                    thread => dependencies.extend(thread?.is_open.then_some(Dependency::Issue(IssueKey(number.0)))),
                },
            }
        }
        Ok(Ok(dependencies))
    }

    pub(super) async fn notify_dependants(&self, thread: &Thread) -> Result<()> {
        if !thread.is_open {
            for (task, number) in self.services.store.awaiting_issues(self.name(), &[thread.number]).await? {
                self.report(task, ForgeEvent::DependencyClosed(number)).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::numbers;

    #[test]
    fn only_the_list_after_the_phrase_counts() {
        let cases: [(&str, &[i32]); 7] = [
            ("Depends on #3", &[3]),
            ("This depends on #1, #2 and #4. See also #9.", &[1, 2, 4]),
            ("**Depends on:**\r\n\r\n- #5\r\n- #6\r\n\r\nUnlike #7", &[5, 6]),
            ("It depends on the weather, like #8", &[]),
            ("> depends on #1\n\n`depends on #2`\n\n```\ndepends on #3\n```", &[]),
            ("depends on other/repo#4", &[]),
            ("depends on #99999999999999999999", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(Vec::from_iter(numbers(text)), expected, "{text}");
        }
    }
}
