//! Runs any agent to its end: logs what it prints, and ends it when it stalls, lingers or is told to stop.

use std::{mem, path::PathBuf, pin::pin, time::Duration};

use drover::{
    limits,
    mask::{MaskedStream, Masker},
};
use tokio::{sync::watch, time::Instant};

use super::{
    Agent, Format, Progress, Report,
    report::keep_tail,
    stream::{Greeting, Reader},
};
use crate::worker::{
    data::TaskFolder,
    failure::{Failure, FailureKind},
    log::{JobLog, Line, Lines, RawFile},
    process::{Event, Exit, Process, Program, at},
};

/// How long an agent may live on after its final result.
const LINGER: Duration = Duration::from_secs(3);
/// How long an agent has from its start to open a dialogue, whatever else it prints.
const GREETING: Duration = Duration::from_secs(120);

pub struct Run<'a> {
    pub agent: &'a dyn Agent,
    pub task: &'a TaskFolder,
    /// The worktree, at the path that the agent sees.
    pub tree: PathBuf,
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
    pub async fn run(
        &self,
        program: &Program,
        format: Option<Box<dyn Format>>,
        interrupted: impl Future<Output = Failure>,
    ) -> Result<Ending, Failure> {
        let mut listener = Listener::new(self, format);
        let mut process = Process::start(program).await?;
        let patience = self.stall_timeout.map_or(GREETING, |limit| limit.min(GREETING));
        let greeted_by = Instant::now() + patience;
        let mut interrupted = pin!(interrupted);
        let (mut heard, mut finished, mut cause) = (Instant::now(), None::<Instant>, None);
        let exit = loop {
            let stalled = self.stall_timeout.and_then(|limit| heard.checked_add(limit));
            let greeting = listener.reader.format.as_ref().and_then(|format| format.greeting());
            tokio::select! {
                event = process.next() => {
                    match event {
                        Event::Stdout(bytes) => listener.stdout(Some(&bytes)),
                        Event::Stderr(bytes) => listener.stderr(Some(&bytes)),
                        Event::Ended(exit) => break exit,
                    }
                    heard = Instant::now();
                    for reply in mem::take(&mut listener.reader.heard.replies) {
                        process.send(reply).await;
                    }
                    let has_result = listener.reader.heard.report.result.is_some();
                    if has_result && finished.is_none() && program.is_dialogue {
                        process.end_input().await;
                    }
                    finished = has_result.then(|| finished.unwrap_or(heard));
                }
                failure = &mut interrupted, if cause.is_none() => {
                    cause = Some(Cause::Cut(failure));
                    process.interrupt().await;
                }
                () = at(Some(greeted_by)), if cause.is_none() && finished.is_none() && greeting.is_some() => {
                    let (Greeting { request, hint }, patience) = (greeting.unwrap_or_default(), humantime::format_duration(patience));
                    let what = format!("the agent did not answer `{request}` within {patience}{hint}");
                    cause = Some(Cause::Cut(FailureKind::Failed.because(listener.reader.heard.report.explain(&what))));
                    process.interrupt().await;
                }
                () = at(stalled), if cause.is_none() && finished.is_none() && greeting.is_none() => {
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
        Ok(self.conclude(&exit, cause, listener.reader.heard.report))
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
    fn new(run: &Run<'a>, format: Option<Box<dyn Format>>) -> Self {
        let reader = Reader::new(format, &run.tree.to_string_lossy());
        let output = |name, longest_line| Output {
            masked: run.masker.stream(),
            raw: RawFile::open(&run.task.meta(name)),
            lines: Lines::new(longest_line),
        };
        Self {
            log: run.log,
            progress: run.progress,
            stdout: output("ai-output.jsonl", reader.longest_line()),
            reader,
            stderr: output("ai-stderr.log", limits::LOG_LINE),
        }
    }

    fn stdout(&mut self, bytes: Option<&[u8]>) {
        self.stdout.lines(bytes).iter().for_each(|line| self.reader.read(line));
        if bytes.is_none() {
            self.reader.finish();
        }
        let entries = mem::take(&mut self.reader.heard.entries);
        self.progress.send_modify(|progress| progress.note(&self.reader.heard.report, &entries));
        self.log.write_all(&entries);
    }

    fn stderr(&mut self, bytes: Option<&[u8]>) {
        let mut entries = Vec::new();
        for text in self.stderr.lines(bytes).iter().map(Line::text) {
            keep_tail(&mut self.reader.heard.report.stderr, &text);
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
