//! Asks the person at the terminal.

use std::{
    io::{self, BufRead, IsTerminal},
    thread,
};

use tokio::sync::oneshot;

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a yes-or-no question. Without a terminal, the answer is no.
pub async fn confirm(question: &str) -> bool {
    let question = format!("{} y or n: ", drover::text::printable(question));
    is_possible() && read_answer(&question).await.is_some_and(|answer| ["y", "yes"].contains(&&*answer.to_lowercase()))
}

/// The next line that is not blank, or None at the end of input.
pub async fn read_answer(prompt: &str) -> Option<String> {
    // Keys that were pressed while the agent worked must not approve a plan that nobody has seen.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    loop {
        super::raw_note(prompt);
        let (sender, line) = oneshot::channel();
        // The read uses a plain thread, because at exit the runtime would wait for a read on one of its own threads.
        thread::spawn(move || sender.send(io::stdin().lock().split(b'\n').next()));
        let line = line.await.ok()??.ok()?;
        let answer = drover::text::printable(String::from_utf8_lossy(&line).trim()).into_owned();
        if !answer.is_empty() {
            return Some(answer);
        }
    }
}
