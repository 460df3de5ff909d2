//! Runs a project's shell commands, and keeps the head and tail of what they print.

use std::{collections::VecDeque, pin::pin, sync::atomic::Ordering, time::Instant};

use drover::{
    artefact::{CheckRun, CheckStatus, TestCounts},
    limits, text,
};

use super::{Job, programs::Role};
use crate::worker::{
    evidence::Tally,
    failure::{Failure, FailureKind},
    log::{Line, Lines},
    process::{Event, Exit, Process, Program},
    workspace::Workspace,
};

pub struct ShellRun {
    pub exit: Exit,
    /// Why the command was ended early, if it was.
    pub interruption: Option<Failure>,
    /// The head and tail of stdout and stderr, masked.
    pub output: String,
    /// The test counts from the summary lines in the command's whole output.
    tests: Option<TestCounts>,
}

impl ShellRun {
    pub fn passed(&self) -> bool {
        self.exit == Exit::Code(0) && self.interruption.is_none()
    }

    /// Converts the run to a check's result. A timeout becomes a failed check, and not an error of the job.
    pub fn into_check_run(self, command: &str, began: Instant) -> Result<CheckRun, Failure> {
        let status = if self.passed() { CheckStatus::Passed } else { CheckStatus::Failed };
        let seconds = (began.elapsed().as_secs_f64() * 1000.0).round() / 1000.0;
        let mut run =
            CheckRun { status, seconds, output: self.output, tests: self.tests, ..CheckRun::skipped(command) };
        match (self.interruption, self.exit) {
            (Some(failure), _) if failure.kind != FailureKind::Failed => return Err(failure),
            (Some(timeout), _) => {
                run.output.push_str(&format!("[{}]\n", timeout.message));
                run.timed_out = true;
            }
            (None, Exit::Code(code)) => run.exit_code = Some(code),
            (None, exit) => run.output.push_str(&format!("[it {exit}]\n")),
        }
        Ok(run)
    }

    /// Fails unless the command passed. `key` is the setting that holds `command`.
    pub fn require(self, key: &str, command: &str) -> Result<(), Failure> {
        if let Some(failure) = self.interruption {
            return Err(failure.kind.because(format!("{}, in the {key} command `{command}`", failure.message)));
        }
        if self.passed() {
            return Ok(());
        }
        let tail = text::last_lines(&self.output, limits::MESSAGE / 2);
        Err(FailureKind::Failed.because(format!("the {key} command `{command}` {}:\n{tail}", self.exit)))
    }
}

impl Job<'_> {
    /// Logs the command's output, and returns once it and all its descendants are dead.
    pub(super) async fn shell(&self, workspace: &Workspace, role: Role, command: &str) -> Result<ShellRun, Failure> {
        Ok(self.follow(&self.shell_program(workspace, role, command)?, self.interrupted()).await?.0)
    }

    /// Runs a program and logs its output until it ends. The program is ended early if `interrupted` resolves.
    pub(super) async fn follow(
        &self,
        program: &Program,
        interrupted: impl Future<Output = Failure>,
    ) -> Result<(ShellRun, Process), Failure> {
        let mut process = Process::start(program).await?;
        let (mut masked, mut lines, mut excerpt) =
            (self.secrets.masker().stream(), Lines::new(limits::LOG_LINE), Excerpt::default());
        let mut tally = Tally::default();
        let mut record = |lines: Vec<Line>| {
            let texts: Vec<String> = lines.iter().map(Line::text).collect();
            if !self.hides_output.load(Ordering::Relaxed) {
                self.log.write_all(&texts);
            }
            for line in texts.iter().map(|line| text::printable(line)) {
                tally.read(&line);
                excerpt.push(&line);
            }
        };
        let (mut interrupted, mut interruption) = (pin!(interrupted), None);
        let exit = loop {
            tokio::select! {
                event = process.next() => match event {
                    Event::Stdout(bytes) | Event::Stderr(bytes) => record(lines.push(&masked.push(&bytes))),
                    Event::Ended(exit) => break exit,
                },
                failure = &mut interrupted, if interruption.is_none() => {
                    interruption = Some(failure);
                    process.interrupt().await;
                }
            }
        };
        record(lines.finish(&masked.finish()));
        if let Exit::NotStarted(cause) = exit {
            return Err(FailureKind::Failed.because(format!("cannot start sh in the worktree: {cause}")));
        }
        if let Some(refusal) = program.refusal().filter(|_| exit != Exit::Code(0)) {
            excerpt.push(&format!("[{refusal}]"));
        }
        let output = self.secrets.masker().text(&excerpt.text()).into_owned();
        Ok((ShellRun { exit, interruption, output, tests: tally.counts }, process))
    }
}

/// The first and last lines of output. Compilers put the cause first, and test runners last.
#[derive(Default)]
struct Excerpt {
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    left_out: usize,
}

impl Excerpt {
    /// The size limit of the head and of the tail, which leaves room for the `[cut: …]` line.
    const PART: usize = limits::CHECK_OUTPUT / 2 - 128;

    fn push(&mut self, line: &str) {
        let line = format!("{}\n", text::cut(line, Self::PART / 4));
        if self.tail.is_empty() && self.head.len() + line.len() <= Self::PART {
            return self.head.push_str(&line);
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > Self::PART
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
            self.left_out += 1;
        }
    }

    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.head.push_str(&format!("[cut: {} lines]\n", self.left_out));
        }
        self.head.extend(self.tail);
        self.head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_keeps_head_and_tail_within_the_limit() {
        let mut excerpt = Excerpt::default();
        (0..10_000).for_each(|number| excerpt.push(&format!("line {number}")));
        let text = excerpt.text();
        assert!(text.starts_with("line 0\n") && text.ends_with("line 9999\n") && text.len() <= limits::CHECK_OUTPUT);
        assert!(text.contains(&format!("[cut: {} lines]", 10_001 - text.lines().count())));
    }
}
