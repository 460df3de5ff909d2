//! What holds for any comment. The property test and the fuzzer both call this, and a breach panics.

use super::{
    comment::{Command, PREFIX, commands},
    hidden::{visible, without_hidden_characters},
};

/// Only a line of the author's own gives a directive, and its text is fit for a prompt.
pub fn comment_reading(comment: &str) {
    let found = commands(comment);
    let lines = || comment.split(['\n', '\r']);
    assert!(found.len() <= lines().filter(|line| line.trim_start().starts_with(PREFIX)).count());
    for command in found {
        if let Command::Direct(directive) = command {
            assert_eq!(without_hidden_characters(&directive.text), directive.text);
        }
    }
    let quoted: String = lines().map(|line| format!("> {line}\n")).collect();
    let fence = "`".repeat(comment.matches('`').count() + 3);
    for repeated in [quoted, format!("{fence}\n{comment}\n{fence}")] {
        assert_eq!(commands(&repeated), []);
    }
    assert!(!visible(comment).contains(['\x1b', '\u{200b}']));
}
