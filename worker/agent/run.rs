//! Runs any agent to its end: logs what it prints, and ends it when it stalls, lingers or is told to stop.

use std::{pin::pin, time::Duration};

use drover::{
    limits,
    mask::{MaskedStream, Masker},
};
use tokio::{sync::watch, time::Instant};

use super::{
    Agent, Progress, Report,
    report::keep_tail,
    stream::{LONGEST_EVENT, Reader},
};
use crate::{
    data::TaskFolder,
    failure::{Failure, FailureKind},
    log::{JobLog, Line, Lines, RawFile},
    process::{Event, Exit, Process, Program, at},
};

/// How long an agent may live on after its final result.
const LINGER: Duration = Duration::from_secs(3);

pub struct Run<'a> {
    pub agent: &'a dyn Agent,
    pub task: &'a TaskFolder,
    pub log: &'a JobLog,
    pub masker: &'a Masker,
    pub progress: &'a watch::Sender<Progress>,
    pub stall_timeout: Option<Duration>,
}

pub struct Ending {
    pub verdict: Result<(), Failure>,
    /// Absent if it never started, or was ended before it had finished.
    pub exit_code: Option<i32>,
    pub report: Report,
}

impl Ending {
    /// The failure of an agent that gave up before the model's first answer, as on a transcript that either refuses.
    pub fn early_failure(&self) -> Option<&Failure> {
        let is_early = self.exit_code.is_some() && !self.report.was_answered;
        self.verdict.as_ref().err().filter(|failure| is_early && failure.kind == FailureKind::Failed)
    }
}

/// Why the worker ended the agent.
enum Cause {
    Lingered,
    Cut(Failure),
}

impl Run<'_> {
    /// Returns once the agent and all its descendants are dead. It is ended early if `interrupted` answers.
    pub async fn run(&self, program: &Program, interrupted: impl Future<Output = Failure>) -> Result<Ending, Failure> {
        let mut listener = Listener::new(self);
        let mut process = Process::start(program).await?;
        let mut interrupted = pin!(interrupted);
        let (mut heard, mut finished, mut cause) = (Instant::now(), None::<Instant>, None);
        let exit = loop {
            let stalled = self.stall_timeout.and_then(|limit| heard.checked_add(limit));
            tokio::select! {
                event = process.next() => {
                    match event {
                        Event::Stdout(bytes) => listener.stdout(Some(&bytes)),
                        Event::Stderr(bytes) => listener.stderr(Some(&bytes)),
                        Event::Ended(exit) => break exit,
                    }
                    heard = Instant::now();
                    finished = listener.reader.report.result.as_ref().map(|_| finished.unwrap_or(heard));
                }
                failure = &mut interrupted, if cause.is_none() => {
                    cause = Some(Cause::Cut(failure));
                    process.interrupt().await;
                }
                () = at(stalled), if cause.is_none() && finished.is_none() => {
                    let silence = humantime::format_duration(self.stall_timeout.unwrap_or_default());
                    let message = format!("the agent stalled: it printed nothing for {silence} (limits.stall_timeout)");
                    cause = Some(Cause::Cut(FailureKind::Failed.because(message)));
                    process.interrupt().await;
                }
                () = at(finished.map(|finished| finished + LINGER)), if cause.is_none() => {
                    cause = Some(Cause::Lingered);
                    process.kill();
                }
            }
        };
        listener.stdout(None);
        listener.stderr(None);
        Ok(self.conclude(&exit, cause, listener.reader.report))
    }

    fn conclude(&self, exit: &Exit, cause: Option<Cause>, report: Report) -> Ending {
        let (verdict, exit_code) = match cause {
            Some(Cause::Cut(failure)) => (Err(failure), None),
            Some(Cause::Lingered) => {
                self.log.warn("the agent did not exit after its result, and was killed");
                (self.agent.judge(&Exit::Code(0), &report), Some(exit.number()))
            }
            None => (self.agent.judge(exit, &report), (!matches!(exit, Exit::NotStarted(_))).then(|| exit.number())),
        };
        Ending { verdict, exit_code, report }
    }
}

/// Where an agent's output goes. In each method, `None` is the end of the stream.
struct Listener<'a> {
    log: &'a JobLog,
    progress: &'a watch::Sender<Progress>,
    reader: Reader,
    stdout: Output,
    stderr: Output,
}

impl<'a> Listener<'a> {
    fn new(run: &Run<'a>) -> Self {
        let events = run.agent.prints_events();
        let output = |name, longest_line| Output {
            masked: run.masker.stream(),
            raw: RawFile::open(&run.task.meta(name)),
            lines: Lines::new(longest_line),
        };
        Self {
            log: run.log,
            progress: run.progress,
            reader: Reader::new(events, &run.task.tree().to_string_lossy()),
            stdout: output("ai-output.jsonl", if events { LONGEST_EVENT } else { limits::LOG_LINE }),
            stderr: output("ai-stderr.log", limits::LOG_LINE),
        }
    }

    fn stdout(&mut self, bytes: Option<&[u8]>) {
        let mut entries = Vec::new();
        let lines = self.stdout.lines(bytes);
        for line in &lines {
            self.reader.read(line, &mut entries);
        }
        self.progress.send_modify(|progress| progress.note(self.reader.report.session, lines.len(), &entries));
        self.log.write_all(&entries);
    }

    fn stderr(&mut self, bytes: Option<&[u8]>) {
        let mut entries = Vec::new();
        for text in self.stderr.lines(bytes).iter().map(Line::text) {
            keep_tail(&mut self.reader.report.stderr, &text);
            entries.push(format!("stderr: {text}"));
        }
        self.log.write_all(&entries);
    }
}

struct Output {
    masked: MaskedStream,
    raw: RawFile,
    lines: Lines,
}

impl Output {
    fn lines(&mut self, bytes: Option<&[u8]>) -> Vec<Line> {
        let masked = match bytes {
            Some(bytes) => self.masked.push(bytes),
            None => self.masked.finish(),
        };
        self.raw.write(&masked);
        if bytes.is_some() { self.lines.push(&masked) } else { self.lines.finish(&masked) }
    }
}
