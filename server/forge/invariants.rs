//! The invariants of comment parsing. The property test and the fuzzer both call this, and a violation panics.

use super::{
    comment::{Command, PREFIX, commands},
    hidden::{visible, without_hidden_characters},
};

/// Checks that only the author's own lines give directives, and that a directive's text is fit for a prompt.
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
